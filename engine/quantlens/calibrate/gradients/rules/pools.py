"""The rules of pools and of resizing. All but the maximum work on one axis at a time."""

from collections.abc import Callable

import numpy as np

from quantlens.calibrate.gradients.call import Call, Rule, finite
from quantlens.calibrate.gradients.rules.windows import axis_taps, taps
from quantlens.graph import Array

_BLOCK = 256  # Output positions in one matrix, so that a long signal needs no huge one.


def _averaged_back(call: Call, g: Array) -> Array:
    """Padding does not count towards an average."""
    for axis, width, stride in ((2, "filterWidth", "strideW"), (1, "filterHeight", "strideH")):
        size, count = call.x.shape[axis], g.shape[axis]
        window = list(axis_taps(size, count, call.option(width), call.option(stride)))
        counts = np.zeros(count, np.float32)
        for _, _, writes in window:
            counts[writes] += 1
        shares = g.swapaxes(axis, 0) / counts.reshape(-1, 1, 1, 1)
        g = np.zeros((*g.shape[:axis], size, *g.shape[axis + 1 :]), np.float32)
        for _, reads, writes in window:
            g.swapaxes(axis, 0)[reads] += shares[writes]
    return g


def _max_pool(call: Call, slot: int) -> Array:
    """Of values that tie, the first takes the gradient."""
    gradient, unclaimed = np.zeros_like(call.x), call.g.copy()
    window = call.option("filterHeight"), call.option("filterWidth")
    for tap in taps(call, call.x.shape, call.y.shape, window):
        claimed = unclaimed[tap.writes] * (call.x[tap.reads] == call.y[tap.writes])
        gradient[tap.reads] += claimed
        unclaimed[tap.writes] -= claimed
    return gradient


def _scaled(call: Call, size: int, count: int) -> Array:
    """The outputs' positions at the input's scale, in float32 as the kernels have them."""
    aligned = call.option("alignCorners") and count > 1
    scale = np.float32(size - 1) / (count - 1) if aligned else np.float32(size) / count
    offset = 0.5 if call.option("halfPixelCenters") else 0
    return (np.arange(count, dtype=np.float32) + offset) * scale


def _bilinear(call: Call, size: int, count: int) -> Array:
    return _scaled(call, size, count) - (0.5 if call.option("halfPixelCenters") else 0)


def _nearest(call: Call, size: int, count: int) -> Array:
    return np.floor(_scaled(call, size, count) + (0.5 if call.option("alignCorners") else 0))


def _resize(sources: Callable[[Call, int, int], Array]) -> Rule:
    """`sources` says where each output lies among the inputs, along one axis."""

    def rule(call: Call, slot: int) -> Array:
        g = call.g
        for axis in (1, 2):
            size, count = call.x.shape[axis], g.shape[axis]
            places = np.clip(sources(call, size, count), 0, size - 1)
            lines = g.reshape(int(np.prod(g.shape[:axis])), count, -1)
            g = _interpolated_back(lines, places, size).reshape(
                *g.shape[:axis], size, *g.shape[axis + 1 :]
            )
        return g

    return rule


def _interpolated_back(lines: Array, places: Array, size: int) -> Array:
    gradient = np.zeros((len(lines), size, lines.shape[2]), np.float32)
    for start in range(0, len(places), _BLOCK):
        block = places[start : start + _BLOCK]
        first, end = int(block[0]), int(np.ceil(block[-1])) + 1
        distances = np.abs(np.arange(first, end, dtype=np.float32)[:, np.newaxis] - block)
        gradient[:, first:end] += np.maximum(1 - distances, 0) @ lines[:, start : start + _BLOCK]
    return gradient


POOLS: dict[str, Rule] = {
    "AVERAGE_POOL_2D": lambda call, slot: _averaged_back(call, call.g),
    "L2_POOL_2D": lambda call, slot: call.x * _averaged_back(call, finite(call.g / call.y)),
    "MAX_POOL_2D": _max_pool,
    "RESIZE_BILINEAR": _resize(_bilinear),
    "RESIZE_NEAREST_NEIGHBOR": _resize(_nearest),
}
