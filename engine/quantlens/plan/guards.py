"""What an integer operator needs once its scales are known: a version, or a return to float."""

import math
from collections.abc import Iterator

from quantlens.graph import Operator, TensorId
from quantlens.numerics.ranges import Range
from quantlens.ops import spec_for
from quantlens.ops.spec import Operand
from quantlens.plan.draft import Draft
from quantlens.reasons.operators import FEEDS_STEEP


def finish_operator(draft: Draft, operator: Operator, dtype: str) -> None:
    spec = spec_for(operator)
    kernel = spec.kernels[dtype]
    draft.amend(operator, kernel.version, options=kernel.options)
    if spec.guard and (objection := spec.guard(operator, _operands(draft, operator))):
        draft.objections[operator.id] = objection
    ruled = operator.id in draft.selection.mode_rules
    if spec.caution and not ruled and (doubt := spec.caution(operator, _operands(draft, operator))):
        draft.objections[operator.id] = doubt
        _keep_small_values(draft, list(doubt.caused_by), operator)
    for id in operator.outputs:
        for steep, way in _float_poles(draft, [id]):
            if _rounds_to_zero(draft, id):
                _keep_small_values(draft, way, steep)
    if kernel.upscaling_version:
        product = math.prod(each.params.largest_scale for each in _operands(draft, operator))
        output = draft.written[operator.outputs[0]].encoding.params
        if output and product >= output.largest_scale:
            draft.amend(operator, kernel.upscaling_version)


def _operands(draft: Draft, operator: Operator) -> list[Operand]:
    return [
        Operand(
            use.tensor, draft.reads[use].encoding.dtype, params, (draft.stats or {}).get(use.tensor)
        )
        for use in operator.uses()
        if use in draft.reads and (params := draft.reads[use].encoding.params)
    ]


def _float_poles(draft: Draft, way: list[TensorId]) -> Iterator[tuple[Operator, list[TensorId]]]:
    """The float operators that a 0 in `way[-1]` makes infinite, and the tensors that it passes."""
    graph = draft.graph
    for use in graph.uses(way[-1]):
        if (reader := graph.operators.get(use.reader)) is None:
            continue
        if not draft.operators[reader.id].is_integer:
            if use.slot in spec_for(reader).poles:
                yield reader, list(way)
        elif _passes_zero(draft, reader, way[-1]):
            yield from _float_poles(draft, [*way, reader.outputs[0]])


def _passes_zero(draft: Draft, operator: Operator, id: TensorId) -> bool:
    """True of a root or a reshape, and of adding an epsilon that is less than a step."""
    tensors, result = draft.graph.tensors, draft.written.get(operator.outputs[0])
    own = draft.ranges.get(id)
    if not own or own.range.low < 0 or not result or not result.encoding.params:
        return False
    others = (tensors[each] for each in operator.inputs if each and each != id)
    step = result.encoding.params.largest_scale
    return tensors[id].size == tensors[operator.outputs[0]].size and all(
        each.data and draft.ranges[each.id].range.magnitude < step
        for each in others
        if each.is_float
    )


def _rounds_to_zero(draft: Draft, id: TensorId) -> bool:
    stats, written = (draft.stats or {}).get(id), draft.written.get(id)
    if not stats or not written or not written.encoding.params:
        return False
    step = written.encoding.params.largest_scale
    return stats.count_outside(Range(-step, step)) < stats.count


def _keep_small_values(draft: Draft, pending: list[TensorId], steep: Operator) -> None:
    """A float LOG is no better off if the sums of squares before it have rounded to 0 already."""
    graph, seen = draft.graph, set()
    while pending:
        id = pending.pop()
        writer, own = graph.writers.get(id), draft.ranges.get(id)
        if not writer or not own or own.range.low < 0 or writer.id in seen:
            continue
        seen.add(writer.id)
        if writer.id in draft.selection.mode_rules or spec_for(writer).weights:
            continue
        if draft.operators[writer.id].is_integer:
            reason = FEEDS_STEEP(steep.outputs, operator=writer.label, steep=steep.label)
            draft.objections.setdefault(writer.id, reason)
        pending += filter(None, writer.inputs)
