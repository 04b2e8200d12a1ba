"""Operators whose integer kernel fixes an output range that does not suit their values."""

import math

import numpy as np

from quantlens.graph import Encoding, Graph, Operator, Params
from quantlens.graph.memo import per_graph
from quantlens.graph.ranges import representable
from quantlens.ops import spec_for
from quantlens.plan.draft import Draft
from quantlens.plan.precision.keep_float import (
    can_keep_float,
    is_worth_hybrid,
    keep_float,
    keep_result_float,
    movers_to_float,
)
from quantlens.reasons import Reason
from quantlens.reasons import precision as why

_LEAST_SQNR = 28.0
# Below this the probabilities are so alike that a step of the logits decides the top class.
_CLOSE_RACE_SQNR = 15.0
# An integer reader gains from a float result only if its own range has a step this much finer.
_WORTH_RESCALING = 8


def keep_ill_fitting_outputs_float(draft: Draft) -> None:
    for operator, dtype in draft.integer_operators(_with_fixed_outputs(draft.graph)):
        fixed = draft.kernel(operator, dtype).output
        if not fixed or operator.outputs[0] not in draft.ranges:
            continue
        movers = movers_to_float(draft, operator.outputs[0])
        reason = _objection(
            draft, operator, Encoding(dtype, fixed), ends_in_float=movers is not None
        )
        if reason and can_keep_float(draft, operator):
            keep_float(draft, operator, reason)
            for mover in movers or ():
                keep_float(
                    draft, mover, why.MOVES_FINE_VALUES(operator.outputs, operator=mover.label)
                )
            if movers is not None and spec_for(operator).sums_to_one:
                _keep_close_logits(draft, operator, fixed)


@per_graph
def _with_fixed_outputs(graph: Graph) -> list[Operator]:
    operators = graph.operators.values()
    return [op for op in operators if any(each.output for each in spec_for(op).kernels.values())]


def _objection(
    draft: Draft, operator: Operator, fixed: Encoding, ends_in_float: bool
) -> Reason | None:
    assert fixed.params is not None
    output, step = draft.graph.tensors[operator.outputs[0]], fixed.params.largest_scale
    own, covered = draft.ranges[output.id].range, representable(fixed)
    if own.low < covered.low - step:
        return why.FIXED_RANGE_CLIPS(operator=operator.label, low=own.low, limit=covered.low)
    if draft.settings.strict or not (ends_in_float or own.span * _WORTH_RESCALING <= covered.span):
        return None
    if (sqnr := _rounded_sqnr(draft, operator, step)) < _LEAST_SQNR:
        return why.FIXED_STEP_TOO_COARSE(operator=operator.label, step=step, sqnr=sqnr)
    classes = math.prod(output.shape[-1:])
    if spec_for(operator).sums_to_one and classes * step > 1:
        return why.MORE_CLASSES_THAN_STEPS(operator=operator.label, step=step, classes=classes)
    return None


def _rounded_sqnr(draft: Draft, operator: Operator, step: float) -> float:
    """Values under half a step are lost whole, and the others have the usual rounding error."""
    if (stats := (draft.stats or {}).get(operator.outputs[0])) is None:
        return math.inf
    lows, highs, counts = stats.histogram.bins
    sizes = np.abs(lows + highs) / 2
    noise = counts @ np.where(sizes < step / 2, sizes**2, step**2 / 12)
    return 10 * math.log10(counts @ sizes**2 / noise) if noise else math.inf


def _keep_close_logits(draft: Draft, softmax: Operator, fixed: Params) -> None:
    layer = draft.graph.writers.get(str(softmax.inputs[0]))
    is_close = _rounded_sqnr(draft, softmax, fixed.largest_scale) < _CLOSE_RACE_SQNR
    if layer and is_close and is_worth_hybrid(draft, layer):
        keep_result_float(draft, layer, why.CLOSE_LOGITS(softmax.outputs, operator=layer.label))
