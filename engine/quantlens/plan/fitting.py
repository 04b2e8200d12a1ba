"""Putting the accuracy methods' ranges and values into the plan."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial

import numpy as np

from quantlens.graph import FLOAT, Array, ComputedConstant, Encoding, Operator
from quantlens.graph.encoding import stored_size
from quantlens.graph.weights import bias_dtype, bias_params
from quantlens.ops import spec_for
from quantlens.ops.linear import can_shift_bias
from quantlens.plan.decision import Decision, Fitted, Status
from quantlens.plan.draft import Draft
from quantlens.plan.refinements import LayerFit
from quantlens.reasons import Reason
from quantlens.reasons import accuracy as why


def _fitted(key: Hashable, size: int, compute: Callable[[], Array]) -> Fitted:
    """Values that are computed only when the file is written, so planning reads no weights."""
    data = ComputedConstant(stored_size("float32", size), lambda: [compute().astype(np.float32)])
    return Fitted(key, data)


def fitted_weights(decision: Decision, fit: LayerFit) -> Decision:
    fitted = Fitted(fit.checksum, fit.values)
    reasons = (*decision.reasons, *fit.reasons)
    return decision._replace(encoding=fit.encoding, fitted=fitted, reasons=reasons)


def shiftable_layers(
    draft: Draft, operators: Sequence[Operator]
) -> Iterator[tuple[Operator, Encoding]]:
    """The layers with quantized weights whose bias can be moved, each with their encoding."""
    for operator in operators:
        weights = draft.reads.get(operator.use(1))
        if weights and weights.status is Status.QUANTIZED and can_shift_bias(operator, draft.graph):
            yield operator, weights.encoding


def apply_fitted_biases(draft: Draft, operators: Sequence[Operator]) -> None:
    fitted = [each for each in operators if each.id in draft.refinements.layers]
    for layer, _ in shiftable_layers(draft, fitted):
        if (shift := draft.refinements.layers[layer.id].bias_shift) is not None:
            reason = why.BIAS_FITTED([str(layer.inputs[1])])
            shift_bias(draft, [layer], shift.tobytes(), partial(np.asarray, shift), reason)


def planned_bias(draft: Draft, operator: Operator) -> Decision:
    """The decision for a layer's bias, or for one that it could be given."""
    own = draft.operators[operator.id].added_bias
    own = own or draft.reads.get(operator.use(2))
    if own or not draft.operators[operator.id].is_integer:
        return own or Decision(Status.NOT_APPLICABLE, FLOAT, ())
    input, weights = (draft.reads[use].encoding for use in list(operator.uses())[:2])
    assert input.params is not None and weights.params is not None
    params = bias_params(input.params.largest_scale, weights.params)
    return Decision(Status.QUANTIZED, Encoding(bias_dtype(input.dtype), params), ())


def shift_bias(
    draft: Draft,
    operators: Sequence[Operator],
    key: Hashable,
    shift: Callable[[], Array],
    reason: Reason,
) -> None:
    first = operators[0]
    own = draft.graph.tensors.get(str(first.input(2)))
    channels = draft.operand(first, 1).shape[spec_for(first).channel_axis(first, draft.graph) or 0]
    if own and own.size != channels:
        return
    fitted = _fitted(key, channels, (lambda: own.values().reshape(-1) + shift()) if own else shift)
    for operator in operators:
        decision = planned_bias(draft, operator)
        decision = decision._replace(fitted=fitted, reasons=(*decision.reasons, reason))
        if own:
            draft.reads[operator.use(2)] = decision
        else:
            draft.amend(operator, added_bias=decision)
