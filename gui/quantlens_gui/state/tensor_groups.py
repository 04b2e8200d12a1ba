"""A plan's tensors, grouped in the ways that the panels count and list them."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass, field

from quantlens.explain import hand_tuning
from quantlens.graph import TensorId
from quantlens.plan import Status, touched
from quantlens.reasons import Cause
from quantlens.workspace import Snapshot

_EMPTY: frozenset[TensorId] = frozenset()


@dataclass(frozen=True)
class TensorGroups:
    """A group that an edit leaves alone stays the same object, so comparing it costs nothing."""

    snapshot: Snapshot | None = None
    # By a status, by the cause of the main reason, and by the tensor whose scale they follow.
    _groups: Mapping[Hashable, frozenset[TensorId]] = field(default_factory=dict)

    def having(self, status: Status) -> frozenset[TensorId]:
        return self._groups.get(status, _EMPTY)

    def followers(self, leader: TensorId) -> frozenset[TensorId]:
        return self._groups.get(("follows", leader), _EMPTY)

    def with_reason(self, word: str) -> tuple[frozenset[TensorId], ...]:
        """The groups whose main reason has this word, in lower case, in its title or code."""
        return tuple(
            ids
            for key, ids in self._groups.items()
            if isinstance(key, Cause) and word in f"{key.title} {key.code}".lower()
        )

    def updated(self, snapshot: Snapshot) -> "TensorGroups":
        leaving: dict[Hashable, set[TensorId]] = defaultdict(set)
        joining: dict[Hashable, set[TensorId]] = defaultdict(set)
        for id in touched_tensors(self.snapshot, snapshot):
            before, after = _keys(self.snapshot, id), _keys(snapshot, id)
            for key in before - after:
                leaving[key].add(id)
            for key in after - before:
                joining[key].add(id)
        groups = dict(self._groups)
        for key in {*leaving, *joining}:
            groups[key] = groups.get(key, _EMPTY) - leaving[key] | joining[key]
        return TensorGroups(snapshot, groups)


def touched_tensors(before: Snapshot | None, after: Snapshot) -> Collection[TensorId]:
    """The tensors whose decision or flags may differ. After a range edit there are only a few."""
    if before and (places := touched(before.plan, after.plan)):
        # An operator's flags stand on its outputs.
        operators = (after.graph.operators[id] for id in places.operators)
        return {*places.tensors, *(id for operator in operators for id in operator.outputs)}
    return {**(before.plan.tensors if before else {}), **after.plan.tensors}


def _keys(snapshot: Snapshot | None, id: TensorId) -> set[Hashable]:
    if snapshot is None or (decision := snapshot.plan.tensors.get(id)) is None:
        return set()
    keys: set[Hashable] = {decision.status, decision.reasons[0].cause}
    if decision.range and (leader := hand_tuning.leader(snapshot, id)) != id:
        keys.add(("follows", leader))
    return keys
