"""Step 5 for integer operators: weights, and the biases that follow from them."""

import numpy as np

from quantlens.graph import Encoding, Operator, Params, Tensor, Use
from quantlens.numerics.ranges import range_params
from quantlens.numerics.weights import BIAS_LIMITS, bias_params, magnitudes
from quantlens.ops import spec_for
from quantlens.ops.spec import present
from quantlens.plan.decision import Decision, Status
from quantlens.plan.draft import Draft
from quantlens.plan.weights import quantize_weights, weight_version
from quantlens.reasons import weights as why
from quantlens.reasons.operators import UNFIT_WEIGHTS


def use_of(operator: Operator, slot: int) -> Use:
    return Use(operator.id, slot, str(operator.inputs[slot]))


def plan_weights(draft: Draft, operator: Operator, dtype: str) -> float | None:
    """Decide an operator's stored weights, and return their largest scale."""
    spec, largest = spec_for(operator), None
    for slot in present(operator, spec.weights):
        stored = draft.graph.stored_form(str(operator.inputs[slot]))
        if not stored.data:
            continue
        if stored.is_float:
            decision = quantize_weights(draft, operator, stored, spec.kernels[dtype])
        else:
            reason = why.ALREADY_QUANTIZED(dtype=stored.dtype)
            decision = Decision(Status.ALREADY_QUANTIZED, stored.encoding, (reason,))
        draft.reads[use_of(operator, slot)] = decision
        draft.amend(operator, weight_version(spec.kernels[dtype], decision.encoding))
        largest = _params(decision).largest_scale
    return largest


def plan_bias(draft: Draft, operator: Operator, dtype: str) -> None:
    spec = spec_for(operator)
    if not spec.biases:
        return
    bias_type = "int64" if dtype == "int16" else "int32"
    input, weights = (
        use_of(operator, spec.activation_slots(operator)[0]),
        use_of(operator, spec.weights[0]),
    )
    input_scale = _params(draft.reads[input]).largest_scale
    bias = present(operator, spec.biases)
    if bias:
        _make_room(
            draft, operator, weights, draft.operand(operator, bias[0]), input_scale, bias_type
        )
    encoding = Encoding(bias_type, bias_params(input_scale, _params(draft.reads[weights])))
    if bias:
        causes = input.tensor, weights.tensor
        reason = why.BIAS(causes, operator=operator.label, dtype=bias_type, scale=input_scale)
        draft.reads[use_of(operator, bias[0])] = Decision(Status.QUANTIZED, encoding, (reason,))
    elif spec.kernels[dtype].needs_bias:
        draft.amend(operator, added_bias=encoding)
        decision = draft.reads[weights]
        added = why.BIAS_ADDED(operator=operator.label)
        draft.reads[weights] = decision._replace(reasons=(*decision.reasons, added))


def _make_room(
    draft: Draft, operator: Operator, weights: Use, bias: Tensor, input_scale: float, dtype: str
) -> None:
    """Widen the scale of each channel whose bias would not fit, as a nearly dead one's does not."""
    decision = draft.reads[weights]
    params = _params(decision)
    least = magnitudes(bias, 0) / (BIAS_LIMITS[dtype] * input_scale)
    if least.size != params.scale.size:
        least = least.max(keepdims=True)
    too_fine = params.scale < least
    if not too_fine.any():
        return
    stored = draft.graph.tensors[weights.tensor]
    if not stored.data or not stored.is_float:
        draft.objections[operator.id] = UNFIT_WEIGHTS(
            [weights.tensor],
            operator=operator.label,
            stored=decision.encoding.dtype,
            why=f"at a scale that would overflow its {dtype} bias",
        )
        return
    if decision.encoding.dtype == "uint8" and decision.range:
        widened = range_params(decision.range, "uint8", least_scale=float(least[0]))
    else:
        scale = np.maximum(params.scale, least).astype(np.float32)
        widened = Params(scale, params.zero_point, params.axis)
    note = why.WIDENED([bias.id], channels=int(too_fine.sum()), dtype=dtype)
    draft.reads[weights] = decision._replace(
        encoding=Encoding(decision.encoding.dtype, widened), reasons=(*decision.reasons, note)
    )


def _params(decision: Decision) -> Params:
    assert decision.encoding.params is not None
    return decision.encoding.params
