"""A diff as the lines of a table."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from quantlens._util import text
from quantlens.explain import Change, Diff
from quantlens.plan import Decision
from quantlens.workspace import Snapshot


@dataclass(frozen=True, eq=False, slots=True)  # Comparing decisions by value is slow.
class TensorLine:
    key: str | None  # What a click selects, if the model has it.
    name: str
    before: Decision | None
    after: Decision | None
    knock_on: bool
    ratio: float | None
    bytes: int
    cause: str
    words: str  # What the filter searches, in lower case.


class SummaryLine(NamedTuple):
    """A row across all columns: a pass with its tensors folded beneath, or an operator."""

    title: str
    detail: str
    lines: list[TensorLine]
    key: str | None = None


class Changes(NamedTuple):
    headline: str
    rewrites: list[SummaryLine]
    lines: list[TensorLine]
    keys: frozenset[str]
    others: list[SummaryLine]  # The operators and the properties of the model that differ.


NO_CHANGES = Changes("", [], [], frozenset(), [])


def changes_of(diff: Diff, shown: Snapshot) -> Changes:
    def line(change: Change) -> TensorLine:
        sides = (diff.before, change.before), (diff.after, change.after)
        before, after = (side.decision(row.id) if row else None for side, row in sides)
        key, knock_on = change.id if change.id in shown.tensors else None, bool(change.follows)
        name, cause = change.name or change.id, change.cause
        words = f"{name} {cause}".lower()
        return TensorLine(
            key, name, before, after, knock_on, change.ratio, change.bytes, cause, words
        )

    rewrites = [
        SummaryLine(
            each.summary,
            f"{each.title} · {text.count(len(each.changes), 'tensor')}",
            list(map(line, each.changes)),
        )
        for each in diff.rewrites
    ]
    keys = frozenset(change.id for change in diff if change.id in shown.graph.tensors)
    return Changes(
        diff.headline, rewrites, list(map(line, diff.plain)), keys, [*_others(diff, shown)]
    )


def _others(diff: Diff, shown: Snapshot) -> Iterator[SummaryLine]:
    """Between two plans, operators follow their tensors and are listed only if no tensor is."""
    if diff.plain and diff.before.source is diff.after.source:
        return
    for each in diff.operators:
        if not each.rewrite:
            details = list(map(str, each.differences))
            if each.before != each.after:
                details.append(f"was {each.before or 'absent'}, is {each.after or 'absent'}")
            key = each.id if each.after and each.id in shown.graph.operators else None
            yield SummaryLine(each.name, "; ".join(details), [], key)
    yield from (SummaryLine("Model", str(each), []) for each in diff.model)
