"""Turning real values into stored ones, and back."""

from collections.abc import Iterator

import numpy as np

from quantlens.graph import Array, Encoding, Params, Tensor
from quantlens.numerics.ranges import LIMITS

FLOAT16_MAX = float(np.finfo(np.float16).max)


def encode(values: Array, encoding: Encoding, rows: slice = slice(None)) -> Array:
    """`values` are these `rows` of a tensor."""
    if encoding.dtype == "float16":
        clamped = np.clip(values, -FLOAT16_MAX, FLOAT16_MAX)
        return np.where(np.isinf(values), values, clamped).astype(np.float16)
    if encoding.params is None:
        return values.astype(encoding.dtype)
    lowest, highest = LIMITS[encoding.dtype]
    scale, zero_point = _broadcast(encoding.params, values, rows)
    # In float32, adding a half sends 0.49999997 to 1; and np.round would send ties to even.
    steps = np.asarray(np.divide(values, scale, dtype=np.float64))
    steps += np.copysign(0.5, steps)
    np.trunc(steps, out=steps)
    if zero_point.any():
        steps += zero_point
    elif lowest:
        lowest = -highest  # Kernels for symmetric weights count on never meeting the lowest value.
    np.clip(steps, lowest, highest, out=steps)
    return steps.astype("int8" if encoding.dtype == "int4" else encoding.dtype)


def decode(stored: Array, params: Params | None, rows: slice = slice(None)) -> Array:
    if params is None:
        return stored.astype(np.float32, copy=False)
    scale, zero_point = _broadcast(params, stored, rows)
    return np.asarray((stored.astype(np.float64) - zero_point) * scale, np.float32)


def real_slabs(tensor: Tensor) -> Iterator[tuple[slice, Array]]:
    """A constant's real values, whatever its stored type."""
    for rows, slab in tensor.slabs():
        yield rows, decode(slab, tensor.encoding.params, rows)


def _broadcast(params: Params, values: Array, rows: slice) -> tuple[Array, Array]:
    if params.block_size:
        return np.repeat(params.scale[rows], params.block_size, axis=1), np.zeros(())
    if params.scale.size == 1:
        return params.scale.reshape(()), params.zero_point[:1].reshape(())
    # Old files give a bias the axis of its weights, which it does not have.
    axis = params.axis if params.axis < values.ndim else 0
    shape = [-1 if each == axis else 1 for each in range(values.ndim)]
    channels = rows if axis == 0 else slice(None)
    return params.scale[channels].reshape(shape), params.zero_point[channels].reshape(shape)
