"""What an integer operator needs once its scales are known: a version, or a return to float."""

import math
from collections.abc import Iterable

from quantlens.graph import Operator, TensorId
from quantlens.numerics.ranges import Range
from quantlens.ops import spec_for
from quantlens.ops.spec import Operand, present
from quantlens.plan.draft import Draft
from quantlens.reasons.operators import FEEDS_STEEP

_STEPS = 255


def finish_operator(draft: Draft, operator: Operator, dtype: str) -> None:
    spec = spec_for(operator)
    kernel = draft.kernel(operator, dtype)
    draft.amend(operator, kernel.version)
    if kernel.options:
        draft.amend(operator, options=kernel.options)
    if spec.guard and (objection := spec.guard(operator, _operands(draft, operator))):
        draft.objections[operator.id] = objection
    ruled = operator.id in draft.selection.mode_rules
    if spec.caution and not ruled and (doubt := spec.caution(operator, _operands(draft, operator))):
        draft.objections[operator.id] = doubt
        _keep_small_values(draft, list(doubt.caused_by), operator)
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


def guard_float_poles(draft: Draft, in_float: Iterable[Operator]) -> None:
    """A float LOG or divisor must not be given a 0 that is only there by rounding."""
    for steep in in_float:
        for slot in present(steep, spec_for(steep).poles):
            way = _way_to_rounded_zero(draft, str(steep.inputs[slot]))
            _keep_small_values(draft, way, steep)


def _way_to_rounded_zero(draft: Draft, id: TensorId) -> list[TensorId]:
    """The tensors from this one back to the earliest that rounds to 0 and hands that on."""
    way = [id]
    while (writer := draft.graph.writers.get(way[-1])) and draft.operators[writer.id].is_integer:
        inputs = (each for each in writer.inputs if each and each in draft.written)
        if (
            source := next((each for each in inputs if _passes_zero(draft, writer, each)), None)
        ) is None:
            break
        way.append(source)
    while way and not _rounds_to_zero(draft, way[-1]):
        way.pop()
    return way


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


def _keep_small_values(draft: Draft, way: list[TensorId], steep: Operator) -> None:
    """A float LOG is no better off if the sums of squares before it have rounded to 0 already."""
    graph, pending, seen = draft.graph, list(way), set()
    while pending:
        id = pending.pop()
        writer, own = graph.writers.get(id), draft.ranges.get(id)
        if not writer or not own or own.range.low < 0 or writer.id in seen:
            continue
        seen.add(writer.id)
        stays_above_zero = id not in way and own.range.low > own.range.span / _STEPS
        if stays_above_zero or writer.id in draft.selection.mode_rules or spec_for(writer).weights:
            continue
        if draft.operators[writer.id].is_integer:
            reason = FEEDS_STEEP(steep.outputs, operator=writer.label, steep=steep.label)
            draft.objections.setdefault(writer.id, reason)
        pending += filter(None, writer.inputs)
