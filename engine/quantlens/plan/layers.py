"""Step 5 for integer operators: weights, and the biases that follow from them."""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np

from quantlens.graph import Encoding, Operator, Params, Tensor, TensorId, Use
from quantlens.graph.weights import BIAS_LIMITS, bias_dtype, bias_params, magnitudes
from quantlens.ops import OpSpec, spec_for
from quantlens.ops.spec import present
from quantlens.plan.accumulator import bound_accumulator, widen_weights
from quantlens.plan.decision import Decision, Status
from quantlens.plan.draft import Draft
from quantlens.plan.weights import quantize_weights, quantize_wide_weights, weight_version
from quantlens.reasons import weights as why


def choose_weights(draft: Draft, operators: Iterable[tuple[Operator, str]]) -> None:
    """Quantize the weights. The activations' floors depend on them, so this comes first."""
    for operator, dtype in operators:
        spec = spec_for(operator)
        if spec.weights:
            draft.weights[operator.id] = dict(_stored_weights(draft, operator, spec, dtype))


def _stored_weights(
    draft: Draft, operator: Operator, spec: OpSpec, dtype: str
) -> Iterator[tuple[Use, Decision]]:
    kernel = draft.kernel(operator, dtype)
    for slot in present(operator, sorted({*spec.weights, *kernel.weight_types})):
        stored = draft.graph.stored_form(str(operator.inputs[slot]))
        if not stored.data:
            continue
        if slot in kernel.weight_types:
            decision = quantize_wide_weights(draft, operator, stored, kernel.weight_types[slot])
        elif stored.is_float:
            decision = quantize_weights(draft, operator, stored, kernel)
        else:
            reason = why.ALREADY_QUANTIZED(dtype=stored.dtype)
            decision = Decision(Status.ALREADY_QUANTIZED, stored.encoding, (reason,))
        yield operator.use(slot), decision


def plan_layer(draft: Draft, operator: Operator, dtype: str) -> None:
    spec = spec_for(operator)
    for use, decision in draft.weights.get(operator.id, {}).items():
        draft.reads[use] = decision
        draft.amend(operator, weight_version(draft.kernel(operator, dtype), decision.encoding))
    if spec.weights and dtype != "int16":  # Those kernels sum in 64 bits.
        bound_accumulator(draft, operator)
    plan_biases(draft, operator, dtype)


def plan_biases(draft: Draft, operator: Operator, dtype: str) -> None:
    bias_type = bias_dtype(dtype)
    for slot in spec_for(operator).biases:
        bias = operator.input(slot)
        if not bias and not draft.kernel(operator, dtype).needs_bias:
            continue
        causes, input_scale, weights = _factors(draft, operator, slot)
        if bias:
            _make_room(draft, operator, weights, draft.graph.tensors[bias], input_scale, bias_type)
        decision = draft.reads[weights]
        axis = _channel_axis(draft.graph.tensors[bias]) if bias else 0
        encoding = Encoding(bias_type, bias_params(input_scale, _params(decision), axis))
        if bias:
            reason = why.BIAS(causes, operator=operator.label, dtype=bias_type, scale=input_scale)
            draft.reads[operator.use(slot)] = Decision(Status.QUANTIZED, encoding, (reason,))
        else:
            added = why.BIAS_ADDED(operator=operator.label)
            draft.amend(operator, added_bias=Decision(Status.QUANTIZED, encoding, (added,)))
            others = (each for each in decision.reasons if each.cause is not why.BIAS_ADDED)
            draft.reads[weights] = decision._replace(reasons=(*others, added))


def _channel_axis(bias: Tensor) -> int:
    """The kernels take a bias of any shape that has an element for each channel."""
    return int(np.argmax(bias.shape or (1,)))


def _factors(draft: Draft, operator: Operator, slot: int) -> tuple[list[TensorId], float, Use]:
    """The tensors that a bias follows, the scale of its input, and the use of its weights."""
    spec = spec_for(operator)
    if spec.bias_factors:
        input, weight_slot = spec.bias_factors(operator, slot)
    else:
        input, weight_slot = (
            str(operator.inputs[spec.activation_slots(operator)[0]]),
            spec.weights[0],
        )
    weights = operator.use(weight_slot)
    if not isinstance(input, str):
        return [weights.tensor], input, weights
    uses = (use for use in operator.uses() if use.tensor == input and use != weights)
    reads = (draft.reads[use] for use in uses if use.slot not in spec.biases)
    decision = next(reads, None) or draft.written[input]
    return [input, weights.tensor], _params(decision).largest_scale, weights


def _make_room(
    draft: Draft, operator: Operator, weights: Use, bias: Tensor, input_scale: float, dtype: str
) -> None:
    """Widen the scale of each channel whose bias would not fit, as a nearly dead one's does not."""
    least = magnitudes(bias, _channel_axis(bias)) / (BIAS_LIMITS[dtype] * input_scale)
    note = partial(why.WIDENED, [bias.id], dtype=dtype)
    widen_weights(draft, operator, weights, least, note, f"its {dtype} bias")


def _params(decision: Decision) -> Params:
    assert decision.encoding.params is not None
    return decision.encoding.params
