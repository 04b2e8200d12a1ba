"""A diff as the lines of a table."""

from dataclasses import dataclass
from typing import NamedTuple

from quantlens import text
from quantlens.plan import Decision
from quantlens.report import Change, Diff, Snapshot


@dataclass(frozen=True, eq=False, slots=True)  # Comparing decisions by value is slow.
class Line:
    key: str | None  # What a click selects, if the model has it.
    name: str
    before: Decision | None
    after: Decision | None
    knock_on: bool
    ratio: float | None
    bytes: int
    cause: str
    words: str  # What the filter searches, in lower case.


class Rewrite(NamedTuple):
    """What a pass did, as one line with its tensors folded beneath."""

    title: str
    detail: str
    lines: list[Line]
    key: None = None


class Changes(NamedTuple):
    headline: str
    rewrites: list[Rewrite]
    lines: list[Line]
    keys: frozenset[str]


NO_CHANGES = Changes("", [], [], frozenset())


def changes_of(diff: Diff, shown: Snapshot) -> Changes:
    def line(change: Change) -> Line:
        sides = (diff.before, change.before), (diff.after, change.after)
        before, after = (side.decision(row.id) if row else None for side, row in sides)
        key, knock_on = change.id if change.id in shown.tensors else None, bool(change.follows)
        name, cause = change.name or change.id, change.cause
        words = f"{name} {cause}".lower()
        return Line(key, name, before, after, knock_on, change.ratio, change.bytes, cause, words)

    rewrites = [
        Rewrite(
            each.summary,
            f"{each.title} · {text.count(len(each.changes), 'tensor')}",
            list(map(line, each.changes)),
        )
        for each in diff.rewrites
    ]
    keys = frozenset(change.id for change in diff if change.id in shown.graph.tensors)
    return Changes(diff.headline, rewrites, list(map(line, diff.plain)), keys)
