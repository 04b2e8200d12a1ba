"""The rules of the operators that combine the values along an axis."""

import numpy as np

from quantlens.calibrate.gradients.call import Call, Rule, finite
from quantlens.graph import Array

_LEAST_NORM = 1e-6  # The kernel of L2_NORMALIZATION divides by no less.


def _axes(call: Call) -> tuple[int, ...]:
    return tuple({axis % call.x.ndim for axis in call.integers(1)}) if call.x.ndim else ()


def _expanded(call: Call, reduced: Array) -> Array:
    """Broadcast back to the input's shape, whether or not the reduced axes were kept."""
    axes, shape = _axes(call), call.x.shape
    kept = [1 if axis in axes else size for axis, size in enumerate(shape)]
    return np.broadcast_to(reduced.reshape(kept), shape)


def _extreme(call: Call, slot: int) -> Array:
    """Values that tie share the gradient."""
    chosen = call.x == _expanded(call, call.y)
    ties = chosen.sum(_axes(call), np.float32, keepdims=True)
    return np.asarray(_expanded(call, call.g) * chosen / np.maximum(ties, 1))


def _product(call: Call, slot: int) -> Array:
    """Each slope is the product of the others, which cannot be had by dividing by a zero."""
    zero = call.x == 0
    factors = np.where(zero, 1, call.x)
    others = factors.prod(_axes(call), keepdims=True) / factors
    no_other_zero = zero.sum(_axes(call), keepdims=True) == zero
    return finite(_expanded(call, call.g) * others * no_other_zero)


def _cumulative_sum(call: Call, slot: int) -> Array:
    axis, g = call.integers(1)[0], call.g
    sums = (
        g.cumsum(axis) if call.option("reverse") else np.flip(np.flip(g, axis).cumsum(axis), axis)
    )
    return sums - g if call.option("exclusive") else sums


def _softmax(call: Call, slot: int) -> Array:
    gradient = call.g - np.vecdot(call.g, call.y)[..., np.newaxis]
    gradient *= call.y
    gradient *= call.option("beta")
    return np.asarray(gradient)


def _l2_normalization(call: Call, slot: int) -> Array:
    norm = np.maximum(np.linalg.norm(call.x, axis=-1, keepdims=True), _LEAST_NORM)
    return np.asarray((call.g - call.y * np.vecdot(call.g, call.y)[..., np.newaxis]) / norm)


def _fourier_transform(call: Call, slot: int) -> Array:
    """The operator crops or pads its input to the lengths, and keeps half of the spectrum."""
    whole = np.fft.ifft2(call.g, call.integers(1), norm="forward").real
    height, width = np.minimum(whole.shape[-2:], call.x.shape[-2:])
    gradient = np.zeros_like(call.x)
    gradient[..., :height, :width] = whole[..., :height, :width]
    return gradient


REDUCTIONS: dict[str, Rule] = {
    "SUM": lambda call, slot: _expanded(call, call.g),
    "MEAN": lambda call, slot: _expanded(call, call.g * (call.y.size / call.x.size)),
    "REDUCE_MAX": _extreme,
    "REDUCE_MIN": _extreme,
    "REDUCE_PROD": _product,
    "CUMSUM": _cumulative_sum,
    "SOFTMAX": _softmax,
    "LOG_SOFTMAX": lambda call, slot: call.g - np.exp(call.y) * call.g.sum(-1, keepdims=True),
    "L2_NORMALIZATION": _l2_normalization,
    "RFFT2D": _fourier_transform,
}
