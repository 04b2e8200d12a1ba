"""Putting the accuracy methods' ranges and values into the plan."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import partial

import numpy as np

from quantlens.graph import FLOAT, Array, ComputedConstant, Encoding, Graph, Operator
from quantlens.graph.encoding import stored_size
from quantlens.numerics.values import decode, encode
from quantlens.numerics.weights import bias_dtype, bias_params
from quantlens.ops import spec_for
from quantlens.ops.linear import Linear, as_linear, can_shift_bias
from quantlens.plan.decision import Decision, Fitted, Status
from quantlens.plan.draft import Draft
from quantlens.plan.refinements import LayerFit
from quantlens.reasons import Reason
from quantlens.reasons import accuracy as why


def _fitted(key: Hashable, size: int, compute: Callable[[], Array]) -> Fitted:
    """Computed only when the file is written, so that planning reads no weights."""
    data = ComputedConstant(stored_size("float32", size), lambda: [compute().astype(np.float32)])
    return Fitted(key, data)


def fitted_weights(decision: Decision, fit: LayerFit) -> Decision:
    restore = partial(decode, fit.stored, fit.encoding.params)
    fitted = _fitted(fit.checksum, fit.stored.size, restore)
    reasons = (*decision.reasons, *fit.reasons)
    return decision._replace(encoding=fit.encoding, fitted=fitted, reasons=reasons)


def shift_biases(draft: Draft, layers: Sequence[Operator]) -> None:
    """Layers that share their weights and bias get one correction, and so go on sharing."""
    alike = defaultdict(list)
    for operator in layers:
        weights = draft.reads.get(operator.use(1))
        if (
            not weights
            or weights.status is not Status.QUANTIZED
            or not can_shift_bias(operator, draft.graph)
        ):
            continue
        if fit := draft.refinements.layers.get(operator.id):
            if fit.bias_shift is not None:
                reason = why.BIAS_FITTED([str(operator.inputs[1])])
                _shift(
                    draft,
                    [operator],
                    fit.bias_shift.tobytes(),
                    partial(np.asarray, fit.bias_shift),
                    reason,
                )
        elif linear := _correctable(draft, operator, weights.encoding):
            input = draft.reads.get(operator.use(0))
            scale = input and input.encoding.params and input.encoding.params.largest_scale
            bias = operator.input(2), _bias(draft, operator).encoding, scale
            alike[linear, operator.inputs[1], weights.encoding, bias].append(operator)

    for (linear, weights_id, encoding, _), operators in alike.items():
        if operators[0].id not in draft.mean_inputs:
            total = sum(_mean_patch(draft, operator, linear) for operator in operators)
            ids = (operator.id for operator in operators)
            draft.mean_inputs.update(dict.fromkeys(ids, np.asarray(total) / len(operators)))
        mean = draft.mean_inputs[operators[0].id]
        if np.isfinite(mean).all():
            lost = partial(_lost_in_rounding, draft.graph, str(weights_id), encoding, linear, mean)
            reason = why.BIAS_CORRECTED([str(weights_id)])
            _shift(draft, operators, (encoding, mean.tobytes()), lost, reason)


def _correctable(draft: Draft, operator: Operator, weights: Encoding) -> Linear | None:
    stats = (draft.stats or {}).get(str(operator.inputs[0]))
    # At 8 bits the mean error is not worth the bytes of a bias that the layer does not have.
    worth_it = operator.input(2) or weights.dtype == "int4"
    wanted = draft.selection.settings(operator).correct_bias and weights.params and worth_it
    if not (wanted and stats and stats.channels and (linear := as_linear(operator, draft.graph))):
        return None
    # A convolution's groups come from its input's shape in the file, which may be stale.
    as_measured = draft.operand(operator, 0).shape[-1:] == stats.channels.sums.shape
    return linear if as_measured or linear.strides is None else None


def _mean_patch(draft: Draft, operator: Operator, linear: Linear) -> Array:
    input = draft.operand(operator, 0)
    channels = draft.stats[input.id].channels if draft.stats else None
    assert channels is not None
    # With a free height and width, the share of padding is unknown, and taken to be slight.
    shape = tuple(256 if size < 0 else size for size in input.free_shape)
    return linear.mean_patch(channels.means, shape)


def _lost_in_rounding(
    graph: Graph, id: str, encoding: Encoding, linear: Linear, mean: Array
) -> Array:
    weights = graph.tensors[id].values()
    error = linear.matrices(weights - decode(encode(weights, encoding), encoding.params))
    return np.asarray(np.einsum("god,gd->go", error, mean).reshape(-1))


def _bias(draft: Draft, operator: Operator) -> Decision:
    """The decision for a layer's bias, or for one that it could be given."""
    own = draft.operators[operator.id].added_bias
    own = own or draft.reads.get(operator.use(2))
    if own or not draft.operators[operator.id].is_integer:
        return own or Decision(Status.NOT_APPLICABLE, FLOAT, ())
    input, weights = (draft.reads[use].encoding for use in list(operator.uses())[:2])
    assert input.params is not None and weights.params is not None
    params = bias_params(input.params.largest_scale, weights.params)
    return Decision(Status.QUANTIZED, Encoding(bias_dtype(input.dtype), params), ())


def _shift(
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
        decision = _bias(draft, operator)
        decision = decision._replace(fitted=fitted, reasons=(*decision.reasons, reason))
        if own:
            draft.reads[operator.use(2)] = decision
        else:
            draft.amend(operator, added_bias=decision)
