"""Scales for weights and biases, from cached extremes."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from quantlens.graph import Array, Params, Tensor
from quantlens.graph.ranges import LIMITS, SMALLEST_SCALE, Range
from quantlens.graph.values import FLOAT16_MAX

# Half of the accumulator, which leaves room for the products that are added to the bias.
BIAS_LIMITS = {"int32": 2.0**30, "int64": 2.0**39}

_SMALLEST_FLOAT16 = 2.0**-24


class ChannelSummary(NamedTuple):
    lows: Array
    highs: Array
    sums: Array


def channel_summary(tensor: Tensor, axis: int) -> ChannelSummary:
    """The extremes and the sum of each channel along `axis`. The result is cached."""
    assert tensor.data is not None

    def compute() -> ChannelSummary:
        others = tuple(each for each in range(max(len(tensor.shape), 1)) if each != axis)
        found = (
            ChannelSummary(slab.min(others), slab.max(others), slab.sum(others, np.float32))
            for _, slab in tensor.slabs()
        )
        with np.errstate(all="ignore"):
            # Along the first axis, each slab has channels of its own.
            whole = (
                reduce(_merged, found) if axis else map(np.concatenate, zip(*found, strict=True))
            )
        return ChannelSummary(*(each.astype(np.float64) for each in whole))

    if not tensor.size:
        return ChannelSummary(*np.zeros((3, 1)))
    return tensor.data.memo(("channels", tensor.dtype, tensor.shape, axis), compute)


def _merged(first: ChannelSummary, second: ChannelSummary) -> ChannelSummary:
    lows, highs = np.minimum(first.lows, second.lows), np.maximum(first.highs, second.highs)
    return ChannelSummary(lows, highs, first.sums + second.sums)


def extremes(tensor: Tensor, axis: int) -> tuple[Array, Array]:
    """The least and greatest value of each channel along `axis`."""
    return channel_summary(tensor, axis)[:2]


def constant_range(tensor: Tensor) -> Range:
    assert tensor.data is not None

    def compute() -> Range:
        lows, highs = extremes(tensor, 0)  # Most layers need these next, so the file is read once.
        return Range(float(lows.min()), float(highs.max()))

    return tensor.data.memo(("range", tensor.dtype, tensor.shape), compute)


def magnitudes(tensor: Tensor, axis: int) -> Array:
    lows, highs = extremes(tensor, axis)
    return np.maximum(-lows, highs)


def signed_sums(tensor: Tensor, axis: int) -> tuple[Array, Array]:
    """The sum of each channel's positive values, and the size of the sum of its negative ones."""
    assert tensor.data is not None

    def compute() -> tuple[Array, Array]:
        others = tuple(each for each in range(len(tensor.shape)) if each != axis)
        sums = np.zeros((2, tensor.shape[axis]))
        for rows, slab in tensor.slabs():
            channels = slice(None) if axis else rows
            sums[0, channels] += np.maximum(slab, 0).sum(others, np.float64)
            sums[1, channels] -= np.minimum(slab, 0).sum(others, np.float64)
        return sums[0], sums[1]

    return tensor.data.memo(("signed sums", tensor.dtype, tensor.shape, axis), compute)


def symmetric_params(
    largest: Array, dtype: str, axis: int = 0, least_scale: Array | float = 0.0
) -> Params:
    """A scale for each magnitude in `largest`. XNNPACK refuses 0, so dead channels borrow one."""
    scale = largest / LIMITS[dtype][1]
    alive = scale >= SMALLEST_SCALE
    scale = np.where(alive, scale, scale[alive].min() if alive.any() else 1 / LIMITS[dtype][1])
    scale = np.maximum(scale, least_scale).astype(np.float32)
    return Params(scale, np.zeros(scale.size, np.int64), axis)


def blockwise_params(tensor: Tensor, block_size: int, ceiling: float = np.inf) -> Params:
    """int4 scales for each block of a matrix's rows, rounded to the float16 that is stored."""
    assert tensor.data is not None

    def compute() -> Array:
        blocks = (slab.reshape(len(slab), -1, block_size) for _, slab in tensor.slabs())
        return np.concatenate([np.abs(block).max(axis=2) for block in blocks])

    largest = tensor.data.memo(("blocks", tensor.shape, block_size), compute)
    scale = np.clip(
        np.minimum(largest, ceiling) / LIMITS["int4"][1], _SMALLEST_FLOAT16, FLOAT16_MAX
    )
    stored = scale.astype(np.float16).astype(np.float32)
    return Params(stored, np.zeros(1, np.int64), block_size=block_size)


def bias_dtype(activations: str) -> str:
    return "int64" if activations == "int16" else "int32"


def bias_params(input_scale: float, weights: Params, axis: int = 0) -> Params:
    scale = (input_scale * weights.scale.astype(np.float64)).astype(np.float32)
    return Params(scale, np.zeros(scale.size, np.int64), axis)
