"""A diff as the lines of a table."""

from typing import NamedTuple

from quantlens import text
from quantlens.plan import Decision
from quantlens.report import Change, Diff, Snapshot


class Line(NamedTuple):
    key: str | None  # What a click selects, if the model has it.
    name: str
    before: Decision | None
    after: Decision | None
    knock_on: bool
    ratio: float | None
    bytes: int
    cause: str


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
        name = change.name or change.id
        return Line(key, name, before, after, knock_on, change.ratio, change.bytes, change.cause)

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
