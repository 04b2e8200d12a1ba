"""Keeping a layer's sums within its 32-bit accumulator, by widening the scale of its weights."""

from collections.abc import Callable
from functools import partial

import numpy as np

from quantlens.graph import Array, Encoding, Operator, Params, Tensor, Use
from quantlens.graph.ranges import LIMITS, range_params
from quantlens.graph.weights import BIAS_LIMITS, magnitudes, signed_sums
from quantlens.ops import HYBRID, spec_for
from quantlens.ops.limits import ACCUMULATOR_LIMIT
from quantlens.ops.spec import present
from quantlens.plan.decision import Status
from quantlens.plan.draft import Draft
from quantlens.reasons import Reason
from quantlens.reasons.operators import SUM_OVERFLOWS, UNFIT_WEIGHTS
from quantlens.reasons.weights import WIDENED_FOR_SUM

_ROOM = ACCUMULATOR_LIMIT - BIAS_LIMITS["int32"]  # What the largest bias leaves for the products.
_MOST_STEPS = 255  # Of an 8-bit value from its zero point.


def bound_accumulator(draft: Draft, layer: Operator) -> None:
    """Keep a layer's sums from overflowing on any input, and not only on the samples."""
    spec = spec_for(layer)
    for use in map(layer.use, present(layer, spec.weights)):
        stored = draft.graph.stored_form(use.tensor)
        if stored.size * _MOST_STEPS**2 <= _ROOM or use not in draft.reads:
            continue
        if draft.reads[use].status is Status.SKIPPED:
            continue
        encoding, axis = draft.reads[use].encoding, spec.channel_axis(layer, draft.graph) or 0
        if not encoding.params or encoding.params.block_size or len(stored.shape) <= axis:
            continue
        # The leading axes of a matrix product are batches, which are not summed over.
        matrix = stored.shape[-2:] if spec.any_operand_as_weights else stored.shape
        terms = int(np.prod(matrix)) // stored.shape[axis]
        if terms * _MOST_STEPS * max(_steps(encoding)) > _ROOM:
            _bound(draft, layer, use, stored, axis, terms)


def _bound(draft: Draft, layer: Operator, use: Use, stored: Tensor, axis: int, terms: int) -> None:
    is_hybrid = draft.operators[layer.id].kernel == HYBRID
    up = down = _MOST_STEPS
    if not is_hybrid and not spec_for(layer).states:
        down, up = _steps(
            draft.reads[layer.use(spec_for(layer).activation_slots(layer)[0])].encoding
        )
    overflows = SUM_OVERFLOWS(operator=layer.label, terms=terms)
    if not stored.has_values:
        if terms * max(up, down) * max(_steps(draft.reads[use].encoding)) > ACCUMULATOR_LIMIT:
            draft.objections[layer.id] = overflows
        return
    positive, negative = signed_sums(stored, axis)
    largest = np.maximum(positive * up + negative * down, positive * down + negative * up)
    room = _ROOM - terms * max(up, down) / 2  # Rounding adds up to half a step to each weight.
    if not stored.is_float:
        if stored.params and not stored.params.zero_point.any() and largest.max() > _ROOM:
            draft.objections[layer.id] = overflows
    elif room < _ROOM / 2 and not is_hybrid:
        draft.objections[layer.id] = overflows  # The weights would keep hardly a level.
    else:
        # Rounding at most doubles a weight, so half of the room is always safe.
        least = largest / max(room, _ROOM / 2)
        # A whole number of steps for the largest weight, which many of the others may equal.
        widest = magnitudes(stored, axis)
        levels = np.floor(np.divide(widest, least, out=np.ones_like(least), where=least > 0))
        least = np.maximum(least, widest / np.maximum(levels, 1))
        note = partial(WIDENED_FOR_SUM, operator=layer.label, terms=terms)
        widen_weights(draft, layer, use, least, note, "its sums")


def _steps(encoding: Encoding) -> tuple[int, int]:
    """How far its integers reach below and above the zero point."""
    assert encoding.params is not None
    (lowest, highest), zero_point = LIMITS[encoding.dtype], int(encoding.params.zero_point.flat[0])
    return zero_point - lowest, highest - zero_point


def widen_weights(
    draft: Draft, layer: Operator, use: Use, least: Array, note: Callable[..., Reason], what: str
) -> None:
    """Give each channel at least its scale in `least`, so that `what` cannot overflow.

    `note` makes the reason, given the number of channels that changed.
    """
    decision, stored = draft.reads[use], draft.graph.tensors[use.tensor]
    dtype, params = decision.encoding
    assert params is not None
    if least.size != params.scale.size:
        least = least.max(keepdims=True)
    too_fine = params.scale < least
    if not too_fine.any():
        return
    if not stored.data or not stored.is_float:
        why = f"at a scale that would overflow {what}"
        draft.objections[layer.id] = UNFIT_WEIGHTS(
            [use.tensor], operator=layer.label, stored=dtype, why=why
        )
        return
    if dtype == "uint8" and decision.range:
        widened = range_params(decision.range, dtype, least_scale=float(least[0]))
    else:
        scale = np.maximum(params.scale, least).astype(np.float32)
        widened = Params(scale, params.zero_point, params.axis)
    reasons = (*decision.reasons, note(channels=int(too_fine.sum())))
    draft.reads[use] = decision._replace(encoding=Encoding(dtype, widened), reasons=reasons)
