"""A diff as the lines of a table, with a headline."""

from collections import Counter
from typing import NamedTuple

from quantlens import text
from quantlens.graph.encoding import BITS, stored_size
from quantlens.plan import Decision, Status
from quantlens.report import Change, Diff


class Line(NamedTuple):
    key: str | None  # What a click selects, if the model still has it.
    name: str
    before: Decision | None
    after: Decision | None
    knock_on: bool
    bytes: int
    cause: str

    @property
    def ratio(self) -> float | None:
        old, new = (side and side.encoding.params for side in (self.before, self.after))
        if not old or not new or not 0 < old.largest_scale != new.largest_scale:
            return None
        return new.largest_scale / old.largest_scale


class Rewrite(NamedTuple):
    """What the passes did, as one line with its tensors folded beneath."""

    title: str
    detail: str
    lines: list[Line]
    key: str | None


class Changes(NamedTuple):
    headline: str
    rewrite: Rewrite | None
    lines: list[Line]


NO_CHANGES = Changes("", None, [])


def changes_of(diff: Diff) -> Changes:
    old, new = diff.before.graph, diff.after.graph
    lines, rewritten = [], []
    for change in diff:
        kept = change.id in old.tensors and change.id in new.tensors
        (lines if kept else rewritten).append(_line(diff, change))
    rewrite = None
    if rewritten:
        title = f"{text.count(len(old.operators), 'operator')} became {len(new.operators):,}"
        rewrite = Rewrite(title, text.count(len(rewritten), "tensor"), rewritten, None)
    return Changes(_headline(lines), rewrite, lines)


def _line(diff: Diff, change: Change) -> Line:
    id = change.id
    before, after = (s.decision(id) if id in s.tensors else None for s in (diff.before, diff.after))
    tensor = diff.after.tensors.get(id) or diff.before.tensors[id]

    def size(side: Decision | None) -> int:
        stored = tensor.data and side and side.status is not Status.REMOVED
        return (
            stored_size(side.encoding.dtype, tensor.size)
            if stored and side.encoding.dtype in BITS
            else 0
        )

    cause = (after or before).reasons[0].cause.title
    return Line(
        id if after else None,
        change.name,
        before,
        after,
        change.follows is not None,
        size(after) - size(before),
        cause,
    )


def _headline(lines: list[Line]) -> str:
    kinds = Counter(map(_kind, lines))
    return ", ".join(f"{count:,} {kind}" for kind, count in kinds.most_common())


def _kind(line: Line) -> str:
    old, new = (side and side.status for side in (line.before, line.after))
    if old == new:
        return "rescaled"
    return {Status.SKIPPED: "newly skipped", Status.QUANTIZED: "newly quantized"}.get(
        new, "left alone"
    )
