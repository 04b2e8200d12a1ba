"""What an integer operator needs once its scales are known: a version, or a return to float."""

import math

from quantlens.graph import Operator, TensorId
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
    if kernel.upscaling_version:
        product = math.prod(each.params.largest_scale for each in _operands(draft, operator))
        output = draft.written[operator.outputs[0]].encoding.params
        if output and product >= output.largest_scale:
            draft.amend(operator, kernel.upscaling_version)


def _operands(draft: Draft, operator: Operator) -> list[Operand]:
    return [
        Operand(use.tensor, params, (draft.stats or {}).get(use.tensor))
        for use in operator.uses()
        if use in draft.reads and (params := draft.reads[use].encoding.params)
    ]


def _keep_small_values(draft: Draft, pending: list[TensorId], steep: Operator) -> None:
    """A float LOG is no better off if the sums of squares before it have rounded to 0 already."""
    graph = draft.graph
    while pending:
        id = pending.pop()
        writer, own = graph.writers.get(id), draft.ranges.get(id)
        if not writer or not own or own.range.low < 0 or writer.id in draft.objections:
            continue
        chosen = writer.id in draft.selection.mode_rules or spec_for(writer).weights
        if draft.operators[writer.id].is_integer and not chosen:
            reason = FEEDS_STEEP(steep.outputs, operator=writer.label, steep=steep.label)
            draft.objections[writer.id] = reason
            pending += filter(None, writer.inputs)
