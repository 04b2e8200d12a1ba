"""The parameters of one weight tensor, in any mode."""

from typing import NamedTuple

import numpy as np

from quantlens.graph import Encoding, Operator, Params, Tensor
from quantlens.graph.ranges import SMALLEST_SCALE, Range, range_params
from quantlens.graph.weights import blockwise_params, constant_range, magnitudes, symmetric_params
from quantlens.ops import Kernel, spec_for
from quantlens.ops.spec import WeightType
from quantlens.plan.decision import Decision, Status
from quantlens.plan.draft import Draft
from quantlens.plan.fitting import fitted_weights
from quantlens.reasons import Reason
from quantlens.reasons import weights as why
from quantlens.reasons.targets import WEIGHTS_FOR_TARGET


class _Limit(NamedTuple):
    range: Range
    by_hand: tuple[Reason, ...]


def weight_version(kernel: Kernel, encoding: Encoding) -> int:
    """The operator version that reading these weights needs."""
    per_channel = encoding.params is not None and encoding.params.scale.size > 1
    return max(
        kernel.version,
        kernel.per_channel or 0 if per_channel else 0,
        kernel.int4 or 0 if encoding.dtype == "int4" else 0,
    )


def quantize_weights(draft: Draft, operator: Operator, tensor: Tensor, kernel: Kernel) -> Decision:
    settings = draft.selection.settings(operator)
    limit = _limit(draft, tensor)
    for form, cause in draft.operators[operator.id].lacks:
        kernel = kernel.without(form, cause)
    dtype = "int4" if settings.weight_bits == 4 and kernel.int4 else "int8"
    if draft.operators[operator.id].kernel == "uint8":
        dtype, params = "uint8", range_params(limit.range, "uint8", least_scale=_dead_scale(limit))
        reasons = [_one_scale(dtype, limit, "uint8 kernels take no more")]
    elif settings.block_size and not _block_obstacle(tensor, kernel, dtype, settings.block_size):
        params = blockwise_params(tensor, settings.block_size, limit.range.magnitude)
        reasons = [why.BLOCKWISE(block_size=settings.block_size, blocks=params.scale.size)]
    elif "per_channel" in kernel.lacks:
        params = symmetric_params(np.array([limit.range.magnitude]), dtype)
        reasons = [_one_scale(dtype, limit, kernel.lacks["per_channel"])]
    else:
        params, reasons = _symmetric(draft, operator, tensor, kernel, dtype, limit)

    if settings.weight_bits == 4 and "int4" in kernel.lacks:
        reasons.append(WEIGHTS_FOR_TARGET(what=f"stays at 8 bits, since {kernel.lacks['int4']}"))
    elif settings.weight_bits == 4 and dtype != "int4":
        reasons.append(why.KEPT_AT_8_BITS(operator=operator.label, mode=settings.mode))
    if settings.block_size and not params.block_size:
        obstacle = _block_obstacle(tensor, kernel, dtype, settings.block_size)
        reasons.append(why.NO_BLOCKS(block_size=settings.block_size, why=str(obstacle)))
    covered = (
        limit.range if dtype == "uint8" else Range(-limit.range.magnitude, limit.range.magnitude)
    )
    decision = Decision(
        Status.QUANTIZED, Encoding(dtype, params), (*limit.by_hand, *reasons), covered
    )
    fit = draft.refinements.layers.get(operator.id)
    decision = fitted_weights(decision, fit) if fit else decision
    return _with_unequal_scales(decision) if kernel.needs_unequal_scales else decision


def _with_unequal_scales(decision: Decision) -> Decision:
    """If the channels' scales are all equal, the last becomes the next float32 above."""
    dtype, params = decision.encoding
    if params is None or params.scale.size == 1 or np.ptp(params.scale):
        return decision
    scale = params.scale.copy()
    scale[-1] = np.nextafter(scale[-1], np.float32(np.inf))
    return decision._replace(
        encoding=Encoding(dtype, Params(scale, params.zero_point, params.axis))
    )


def quantize_wide_weights(
    draft: Draft, operator: Operator, tensor: Tensor, wide: WeightType
) -> Decision:
    limit = _limit(draft, tensor)
    widest = limit.range.magnitude or 1.0
    encoding = Encoding(wide.dtype, Params.of(max(widest / wide.largest, SMALLEST_SCALE), 0))
    reason = _one_scale(wide.dtype, limit, f"{operator.label} takes it so")
    return Decision(Status.QUANTIZED, encoding, (*limit.by_hand, reason), Range(-widest, widest))


def _limit(draft: Draft, tensor: Tensor) -> _Limit:
    whole = constant_range(tensor)
    if tensor.id not in draft.selection.ranges:
        return _Limit(whole, ())
    (low, high), rule = draft.selection.ranges[tensor.id]
    range = Range(whole.low if low is None else low, whole.high if high is None else high)
    return _Limit(range, (why.CLIPPED_BY_HAND(rule=rule, low=range.low, high=range.high),))


def _dead_scale(limit: _Limit) -> float:
    return 0.0 if limit.range.span else 1 / 255


def _one_scale(dtype: str, limit: _Limit, cause: str) -> Reason:
    return why.PER_TENSOR(dtype=dtype, low=limit.range.low, high=limit.range.high, why=cause)


def _block_obstacle(tensor: Tensor, kernel: Kernel, dtype: str, block_size: int) -> str | None:
    if "blockwise" in kernel.lacks:
        return kernel.lacks["blockwise"]
    if not kernel.blockwise:
        return "only FULLY_CONNECTED and EMBEDDING_LOOKUP take blocks, in dynamic mode"
    if dtype != "int4":
        return "blocks need weight_bits=4"
    if len(tensor.shape) != 2 or tensor.shape[1] % block_size:
        return f"its rows of {tensor.shape[-1]:,} do not divide into such blocks"
    return None


def _symmetric(
    draft: Draft, operator: Operator, tensor: Tensor, kernel: Kernel, dtype: str, limit: _Limit
) -> tuple[Params, list[Reason]]:
    axis = spec_for(operator).channel_axis(operator, draft.graph) if kernel.per_channel else None
    widest = limit.range.magnitude
    if axis is None or len(tensor.shape) <= max(axis, 1):
        cause = f"{operator.label} takes no more"
        return symmetric_params(np.array([widest]), dtype), [_one_scale(dtype, limit, cause)]

    if draft.selection.settings(operator).per_channel:
        largest = np.minimum(magnitudes(tensor, axis), widest)
        reasons = [
            why.PER_CHANNEL(dtype=dtype, channels=largest.size, largest=float(largest.max()))
        ]
        if dead := int((largest < SMALLEST_SCALE).sum()):
            reasons.append(why.DEAD_CHANNELS(channels=dead))
    else:
        largest, reasons = np.array([widest]), [_one_scale(dtype, limit, "per_channel is off")]

    if largest.min() == largest.max():
        repeats = kernel.repeats_scale and kernel.repeats_scale(operator, draft.graph)
        if repeats:
            largest = np.full(tensor.shape[axis], largest[0])
    return symmetric_params(largest, dtype, axis if largest.size > 1 else 0), reasons
