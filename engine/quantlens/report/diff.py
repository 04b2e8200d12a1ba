"""What changed between two plans."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import overload

from quantlens.graph import TensorId
from quantlens.reasons.ranges import BY_HAND
from quantlens.report.row import Row
from quantlens.report.snapshot import Snapshot


@dataclass(frozen=True)
class Change:
    """One tensor's change. A tensor that a pass makes is None on the side that lacks it."""

    id: str
    name: str
    before: Row | None
    after: Row | None
    follows: str | None = None  # For a knock-on change, the id of the change that caused it.


@dataclass(frozen=True, eq=False)
class Diff(Sequence[Change]):
    """Each direct change is followed by its knock-on changes."""

    before: Snapshot
    after: Snapshot
    changes: tuple[Change, ...]

    def __len__(self) -> int:
        return len(self.changes)

    @overload
    def __getitem__(self, index: int) -> Change: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Change]: ...
    def __getitem__(self, index: int | slice) -> Change | Sequence[Change]:
        return self.changes[index]


def diff(before: Snapshot, after: Snapshot) -> Diff:
    ids = after.tensors | before.tensors
    changed = dict.fromkeys(id for id in ids if _outcome(before, id) != _outcome(after, id))
    causes = {id: _cause(id, changed, after, before) for id in changed}
    followers = defaultdict(list)
    for id in changed:
        followers[_root(id, causes)].append(id)

    def change(id: TensorId, root: TensorId) -> Change:
        old, new = (side.row(id) if id in side.tensors else None for side in (before, after))
        return Change(id, ids[id].name, old, new, follows=None if id == root else root)

    return Diff(
        before,
        after,
        tuple(
            change(id, root)
            for root, group in followers.items()
            for id in (root, *(each for each in group if each != root))
        ),
    )


def _outcome(snapshot: Snapshot, id: TensorId) -> object:
    if id not in snapshot.tensors:
        return None
    decision, plan = snapshot.decision(id), snapshot.plan
    # A reader's own copy counts where it has parameters of its own, as a shared bias's does.
    copies = {read for use in plan.graph.uses(id) if (read := plan.as_read(use)).params}
    return decision.status, decision.encoding, copies - {decision.encoding}


def _cause(id: TensorId, changed: dict[TensorId, None], *sides: Snapshot) -> TensorId | None:
    reasons = [side.decision(id).reasons[0] for side in sides if id in side.tensors]
    if any(reason.cause is BY_HAND for reason in reasons):
        return None
    named = (each for reason in reasons for each in reason.caused_by)
    return next((each for each in named if each in changed and each != id), None)


def _root(id: TensorId, causes: dict[TensorId, TensorId | None]) -> TensorId:
    chain = [id]
    while cause := causes[chain[-1]]:
        if cause in chain:
            return min(chain[chain.index(cause) :])
        chain.append(cause)
    return chain[-1]
