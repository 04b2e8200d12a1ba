"""Step 6: the types of the model's inputs and outputs, and its own conversions."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from quantlens.blocks import find_caches
from quantlens.graph import Encoding, Operator, TensorId, Use
from quantlens.graph.ranges import retyped
from quantlens.ops import spec_for
from quantlens.plan.decision import INTEGER_KERNELS, Decision, Status
from quantlens.plan.draft import Draft
from quantlens.plan.group import Group
from quantlens.plan.groups import Groups
from quantlens.plan.known_ranges import unusable_values
from quantlens.plan.worklist import Worklist
from quantlens.reasons.ranges import EDGE
from quantlens.reasons.weights import CONVERSION_DROPPED, FINAL_DEQUANTIZE

if TYPE_CHECKING:
    from quantlens.plan.scales import Scales

_TWINS = {"int8": "uint8", "uint8": "int8"}

# An input, or an output's use; the type that the application wants; the group that gives its range.
Edge = tuple[TensorId | Use, str, Group]


def edge_type(draft: Draft, tensor: TensorId, default: str) -> str:
    return draft.selection.edge_types.get(tensor, default)


def integer_edges(draft: Draft, groups: Groups) -> Iterator[Edge]:
    settings = draft.settings
    for entry in draft.graph.entries:
        ends: list[tuple[TensorId | Use, TensorId, str]] = [
            *((id, id, settings.input_type) for id in entry.inputs),
            *((use, use.tensor, settings.output_type) for use in entry.output_uses()),
        ]
        for end, id, default in ends:
            dtype, tensor = edge_type(draft, id, default), draft.graph.tensors[id]
            if dtype == "float32" or not _has_range(draft, id):
                continue
            if tensor.data and isinstance(end, Use):
                yield end, dtype, groups.read_alone(end, dtype)
            elif not tensor.is_variable and not tensor.data:
                twin = groups.find(id, _TWINS.get(dtype, dtype))
                yield end, dtype, groups.find(id, dtype) or twin or groups.form(id, dtype)


def _has_range(draft: Draft, id: TensorId) -> bool:
    """A cache has one even in a signature that no sample ran, if it has one in another."""
    ends = find_caches(draft.graph).get(id, [id])
    known = {end: draft.ranges[end] for end in ends if end in draft.ranges}
    return bool(known) and not any(unusable_values(known[end], draft.stats, end) for end in known)


def plan_edges(draft: Draft, edges: list[Edge], scales: "Scales", worklist: Worklist) -> None:
    for end, dtype, group in edges:
        id = end.tensor if isinstance(end, Use) else end
        if id not in worklist.tensors:
            continue
        decision = scales.decision(id, group.root)
        encoding = retyped(decision.encoding, dtype)
        assert encoding.params is not None
        scale, zero_point = encoding.params.largest_scale, int(encoding.params.zero_point[0])
        edge = EDGE(dtype=dtype, scale=scale, zero_point=zero_point)
        decision = decision._replace(encoding=encoding, reasons=(*decision.reasons, edge))
        if isinstance(end, Use):
            draft.reads[end] = decision
        else:
            draft.written[end] = decision


def plan_conversions(draft: Draft, worklist: Worklist) -> None:
    """Let the model's own conversions fit in with the new ones."""
    for operator in worklist.operators:
        if spec_for(operator).takes_any_type:
            _read_as_written(draft, operator)
    if draft.settings.remove_final_dequantize:
        exits = {entry.exit_id for entry in draft.graph.entries}
        for use in (use for use in worklist.exits if use.reader in exits):
            _keep_output_integer(draft, use)
    for operator in worklist.operators:
        if operator.kind == "DEQUANTIZE":
            _drop_if_unread(draft, operator)


def _read_as_written(draft: Draft, operator: Operator) -> None:
    use = next(operator.uses())
    if (decision := draft.written.get(use.tensor)) is None:
        return
    result = draft.graph.tensors[operator.outputs[0]]
    if result.params and not converts_directly(decision.encoding, result.encoding):
        return
    draft.reads[use] = decision
    dtype = decision.encoding.dtype
    draft.amend(operator, spec_for(operator).kernels[dtype].version)
    is_output = any(
        each.reader not in draft.graph.operators for each in draft.graph.uses(result.id)
    )
    if decision.encoding == result.encoding and not is_output:
        draft.dropped[operator.id] = CONVERSION_DROPPED([use.tensor], operator=operator.label)


def converts_directly(source: Encoding, target: Encoding) -> bool:
    """Whether one QUANTIZE takes integers from one encoding to the other."""
    types = {source.dtype, target.dtype}
    single = all(each.params and each.params.scale.size == 1 for each in (source, target))
    return single and types <= set(INTEGER_KERNELS) and types != {"uint8", "int16"}


def _keep_output_integer(draft: Draft, output: Use) -> None:
    written = draft.written.get(output.tensor)
    readers = [
        use for use in draft.graph.uses(output.tensor) if use.reader in draft.graph.operators
    ]
    if written and output not in draft.reads and all(use in draft.reads for use in readers):
        draft.reads[output] = written


def _drop_if_unread(draft: Draft, operator: Operator) -> None:
    graph = draft.graph
    source, result = draft.operand(operator, 0), operator.outputs[0]
    uses = graph.uses(result)

    def bypasses(decision: Decision | None) -> bool:
        return decision is not None and (
            decision.encoding == source.encoding
            or converts_directly(source.encoding, decision.encoding)
        )

    in_float = [use for use in uses if not bypasses(draft.reads.get(use))]
    exits = {entry.exit_id for entry in graph.entries}
    final = all(use.reader in exits for use in uses) and not (uses and source.data)
    if uses and not in_float:
        draft.dropped[operator.id] = CONVERSION_DROPPED([source.id], operator=operator.label)
    elif final and draft.settings.remove_final_dequantize:
        draft.dropped[operator.id] = FINAL_DEQUANTIZE([source.id], operator=operator.label)
        kept = draft.dropped[operator.id]
        for use in in_float:
            draft.reads[use] = Decision(Status.REMOVED, source.encoding, (kept,))
