"""What differs between two model files, which may come from different tools."""

from collections.abc import Iterator
from dataclasses import replace

from quantlens.explain.diff.change import Change, Difference
from quantlens.explain.diff.diff import Diff, stored_bytes
from quantlens.explain.diff.differences import (
    differences,
    digest,
    model_differences,
    operator_properties,
    rewired,
    tensor_properties,
)
from quantlens.explain.diff.operator_changes import operator_changes, twins_of
from quantlens.explain.diff.pairing import Pairing
from quantlens.explain.row import Row
from quantlens.graph import Graph, Operator, OperatorId, Tensor, TensorId
from quantlens.graph.model import DETAIL_REFERENCES
from quantlens.workspace import Snapshot, as_it_is


def diff_models(first: Graph, second: Graph) -> Diff:
    """Two models as they are. A change has its id in the second, unless only the first has it."""
    before, after, pairing = as_it_is(first), as_it_is(second), Pairing(first, second)
    old_operators, new_operators = _as_stored(first), _as_stored(second)

    def compare(old_id: OperatorId, new_id: OperatorId) -> tuple[Difference, ...]:
        old, new = old_operators[old_id], new_operators[new_id]
        return (
            *differences(operator_properties(old, first), operator_properties(new, second)),
            *rewired("input", old.inputs, new.inputs, pairing),
            *rewired("output", old.outputs, new.outputs, pairing),
            *rewired("intermediate", old.intermediates, new.intermediates, pairing),
        )

    twins = twins_of(before, after, pairing.operators)
    return Diff(
        before,
        after,
        tuple(_tensor_changes(before, after, pairing)),
        tuple(operator_changes(before, after, twins, {}, compare)),
        tuple(model_differences(pairing)),
    )


def _as_stored(graph: Graph) -> dict[OperatorId, Operator]:
    """A file that has not been written yet will give each kind of operator its highest version."""
    if graph.source:
        return dict(graph.operators)
    by_version = sorted(graph.operators.values(), key=lambda operator: operator.version)
    highest = {operator.display_kind: operator.version for operator in by_version}
    return {op.id: replace(op, version=highest[op.display_kind]) for op in by_version}


def _tensor_changes(before: Snapshot, after: Snapshot, pairing: Pairing) -> Iterator[Change]:
    first, second = pairing.first, pairing.second
    pairs: list[tuple[TensorId | None, TensorId | None]] = [
        *((pairing.tensors_back.get(id), id) for id in second.tensors),
        *((id, None) for id in first.tensors if id not in pairing.tensors),
    ]
    for old_id, new_id in pairs:
        old, new = Row(before, old_id) if old_id else None, Row(after, new_id) if new_id else None
        cause = ""
        if old and new and old.encoding == new.encoding:
            cause = _other_difference(first.tensors[old.id], second.tensors[new.id], pairing)
            if not cause:
                continue
        bytes = stored_bytes(after, new_id or "") - stored_bytes(before, old_id or "")
        name = first.tensors[old_id].name if old_id else second.tensors[str(new_id)].name
        yield Change(str(new_id or old_id), name, old, new, cause=cause, bytes=bytes)


def _other_difference(old: Tensor, new: Tensor, pairing: Pairing) -> str:
    """How two tensors of one encoding differ, if they do."""
    if digest(old.data) != digest(new.data):
        return "Other values"
    properties = tensor_properties(old, pairing.first), tensor_properties(new, pairing.second)
    rewirings = rewired("block parameters", _references(old), _references(new), pairing)
    return "; ".join(map(str, (*differences(*properties), *rewirings)))


def _references(tensor: Tensor) -> list[TensorId | None]:
    return [tensor.details.fields.get(name) for name in DETAIL_REFERENCES] if tensor.details else []
