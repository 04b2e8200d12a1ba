"""Turning real values into stored ones, and back."""

from collections.abc import Iterator

import numpy as np

from quantlens.graph import Array, Encoding, Params, Tensor
from quantlens.graph.ranges import LIMITS

FLOAT16_MAX = float(np.finfo(np.float16).max)

_WORTH_FLOAT32 = 1 << 12


def encode(values: Array, encoding: Encoding, rows: slice = slice(None)) -> Array:
    """Quantize or cast real values. `rows` says which rows of their tensor they are."""
    if encoding.dtype == "float16":
        clamped = np.clip(values, -FLOAT16_MAX, FLOAT16_MAX)
        return np.where(np.isinf(values), values, clamped).astype(np.float16)
    if encoding.params is None:
        return values.astype(encoding.dtype)
    lowest, highest = LIMITS[encoding.dtype]
    scale, zero_point = _broadcast(encoding.params, values, rows)
    is_narrow = highest < 1 << 16 and values.dtype == scale.dtype == np.float32
    is_large = values.size >= _WORTH_FLOAT32
    steps = _steps_quickly(values, scale) if is_narrow and is_large else _steps(values, scale)
    if zero_point.any():
        steps += zero_point
    elif lowest and not encoding.params.block_size:
        lowest = -highest  # Kernels for symmetric weights count on never meeting the lowest value.
    np.clip(steps, lowest, highest, out=steps)
    return steps.astype("int8" if encoding.dtype == "int4" else encoding.dtype)


def _steps(values: Array, scale: Array) -> Array:
    # In float32, adding a half sends 0.49999997 to 1; and np.round would send ties to even.
    steps: Array = np.asarray(np.divide(values, scale, dtype=np.float64))
    steps += np.copysign(0.5, steps)
    np.trunc(steps, out=steps)
    return steps


def _steps_quickly(values: Array, scale: Array) -> Array:
    """`_steps` in float32. Only quotients that land exactly on a half need float64."""
    with np.errstate(over="ignore", invalid="ignore"):  # Infinities, which are clipped next.
        quotients = values / scale
        steps: Array = np.rint(quotients)
        quotients -= steps
    halves = np.flatnonzero(np.abs(quotients, out=quotients) == 0.5)
    if halves.size:
        scales = np.broadcast_to(scale, values.shape).flat[halves]
        steps.flat[halves] = _steps(values.flat[halves], scales)
    return steps


def decode(stored: Array, params: Params | None, rows: slice = slice(None)) -> Array:
    if params is None:
        return stored.astype(np.float32, copy=False)
    scale, zero_point = _broadcast(params, stored, rows)
    # Float32 holds a narrow integer exactly, and rounds its product once, as float64 would.
    steps: Array = stored.astype(np.float32 if stored.itemsize <= 2 else np.float64)
    if zero_point.any():
        steps -= zero_point
    steps *= scale
    return steps.astype(np.float32, copy=False)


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


def softmax(logits: Array) -> Array:
    raised = np.exp(logits - logits.max(-1, keepdims=True))
    return np.asarray(raised / raised.sum(-1, keepdims=True))
