"""The operators that came, went, or compute differently."""

from collections.abc import Callable, Iterable, Iterator, Mapping

from quantlens.explain.diff.change import Difference, OperatorChange
from quantlens.graph import FLOAT, Operator, OperatorId
from quantlens.workspace import Snapshot

Twin = tuple[OperatorId | None, OperatorId | None]  # An operator before and after.


def twins_of(
    before: Snapshot, after: Snapshot, paired: Mapping[OperatorId, OperatorId]
) -> list[Twin]:
    earlier = {twin: id for id, twin in paired.items()}
    gone = ((id, None) for id in before.graph.operators if id not in paired)
    return [*((earlier.get(id), id) for id in after.graph.operators), *gone]


def operator_changes(
    before: Snapshot,
    after: Snapshot,
    twins: Iterable[Twin],
    passes: dict[OperatorId, str],
    compare: Callable[[OperatorId, OperatorId], tuple[Difference, ...]],
) -> Iterator[OperatorChange]:
    for old_id, new_id in twins:
        old = _types(before, before.graph.operators[old_id]) if old_id else None
        new = _types(after, after.graph.operators[new_id]) if new_id else None
        differences = compare(old_id, new_id) if old_id and new_id and old and new else ()
        if old != new or differences or not new_id:
            id, side = (new_id, after) if new_id else (str(old_id), before)
            rewrite = None if old and new_id else passes.get(id)
            yield OperatorChange(id, side.graph.operators[id].label, old, new, rewrite, differences)


def _types(snapshot: Snapshot, operator: Operator) -> str | None:
    """Such as "float32, int8 → float32". Indices and biases are left out."""
    plan = snapshot.plan
    if operator.id in plan.dropped:
        return None
    restored = {use for use in operator.uses() if use in plan.reads and plan.reads[use].restored}
    reads = [FLOAT if use in restored else plan.as_read(use) for use in operator.uses()]
    real = [each.dtype for each in reads if each.dtype not in ("int32", "int64")]
    writes = (plan.as_written(id).dtype for id in operator.outputs)
    return f"{', '.join(dict.fromkeys(real))} → {', '.join(dict.fromkeys(writes))}".strip()
