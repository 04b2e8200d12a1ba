"""The rules of the operators that multiply by weights. Those weights may be activations too."""

import numpy as np

from quantlens.calibrate.gradients.call import Call, Rule, summed_to
from quantlens.calibrate.gradients.rules.windows import taps
from quantlens.graph import Array

TRANSPOSE_CONV_WITH_BIAS = "Convolution2DTransposeBias"  # MediaPipe's.


def _rows(values: Array) -> Array:
    return values.reshape(-1, values.shape[-1])


def _times(values: Array, matrix: Array) -> Array:
    """One product of two matrices, where `@` would make one for each row of an image."""
    return np.asarray(_rows(values) @ matrix).reshape(*values.shape[:-1], matrix.shape[1])


def _bias(call: Call) -> Array:
    return np.asarray(_rows(call.g).sum(0))


def _fully_connected(call: Call, slot: int) -> Array:
    weights = call.inputs[1]
    g = call.g.reshape(-1, len(weights))
    if slot == 2:
        return _bias(call)
    return np.asarray(g.T @ call.x.reshape(len(g), -1) if slot else g @ weights)


def _batch_matmul(call: Call, slot: int) -> Array:
    adjoint = call.option("adjX"), call.option("adjY")
    left, right = (call.inputs[i].mT if adjoint[i] else call.inputs[i] for i in (0, 1))
    if slot:
        gradient = left.mT @ call.g
    else:
        gradient = _times(call.g, right.T) if right.ndim == 2 else call.g @ right.mT
    return summed_to(gradient.mT if adjoint[slot] else gradient, call.inputs[slot].shape)


# In the next three, a kernel's axes are the window's, then the channels of the window's result,
# then those of its source.


def _spread(call: Call, result: Array, kernel: Array, shape: tuple[int, ...]) -> Array:
    """The transpose of a convolution of a source of this shape."""
    window = kernel.shape[:-2]
    if max(window) == 1 and shape[:-1] == result.shape[:-1]:
        return _times(result, kernel.reshape(kernel.shape[-2:]))
    source, result = np.zeros(shape, np.float32), np.ascontiguousarray(result)
    for tap in taps(call, shape, result.shape, window):
        source[tap.reads] += _times(result, kernel[tap.position])[tap.writes]
    return source


def _convolved(call: Call, source: Array, kernel: Array, shape: tuple[int, ...]) -> Array:
    result = np.zeros(shape, np.float32)
    for tap in taps(call, source.shape, shape, kernel.shape[:-2]):
        result[tap.writes] += _times(source[tap.reads], kernel[tap.position].T)
    return result


def _correlated(call: Call, source: Array, result: Array, window: tuple[int, ...]) -> Array:
    kernel = np.zeros((*window, result.shape[-1], source.shape[-1]), np.float32)
    for tap in taps(call, source.shape, result.shape, window):
        kernel[tap.position] = _rows(result[tap.writes]).T @ _rows(source[tap.reads])
    return kernel


def _convolution(*order: int) -> Rule:
    """`order` transposes the stored weights into a kernel, without a copy."""

    def rule(call: Call, slot: int) -> Array:
        if slot == 2:
            return _bias(call)
        kernel = call.inputs[1].transpose(order)
        count = call.x.shape[-1] // kernel.shape[-1]
        groups = zip(
            np.split(call.x, count, -1),
            np.split(call.g, count, -1),
            np.split(kernel, count, -2),
            strict=True,
        )
        if slot == 1:
            parts = [_correlated(call, x, g, kernel.shape[:-2]) for x, g, _ in groups]
            return np.concatenate(parts, -2).transpose(np.argsort(order))
        parts = [_spread(call, g, part, x.shape) for x, g, part in groups]
        return np.concatenate(parts, -1) if count > 1 else parts[0]

    return rule


def _transposed(input_slot: int, *order: int) -> Rule:
    """Its output is the source of the window, and its input the result."""

    def rule(call: Call, slot: int) -> Array:
        x, kernel = call.inputs[input_slot], call.inputs[1].transpose(order)
        if slot == input_slot:
            return _convolved(call, call.g, kernel, x.shape)
        if slot == 1:
            return _correlated(call, call.g, x, kernel.shape[:-2]).transpose(np.argsort(order))
        return _bias(call)

    return rule


def _depthwise(call: Call, slot: int) -> Array:
    if slot == 2:
        return _bias(call)
    x, weights, g = call.x, call.inputs[1][0], np.ascontiguousarray(call.g)
    multiplier = g.shape[-1] // x.shape[-1]
    window = taps(call, x.shape, g.shape, weights.shape[:2])
    if slot == 1:
        kernel, x = np.zeros(weights.shape, np.float32), np.repeat(x, multiplier, -1)
        for tap in window:
            kernel[tap.position] = _rows(x[tap.reads] * g[tap.writes]).sum(0)
        return kernel
    gradient, term = np.zeros((*x.shape[:-1], g.shape[-1]), np.float32), np.empty_like(g)
    for tap in window:
        # With weights for a whole row, NumPy's inner loop is not cut to the count of channels.
        np.multiply(g, np.tile(weights[tap.position], (g.shape[2], 1)), out=term)
        gradient[tap.reads] += term[tap.writes]
    if multiplier > 1:
        return np.asarray(gradient.reshape(*x.shape, multiplier).sum(-1))
    return gradient


LAYERS: dict[str, Rule] = {
    "FULLY_CONNECTED": _fully_connected,
    "BATCH_MATMUL": _batch_matmul,
    "CONV_2D": _convolution(1, 2, 0, 3),
    "CONV_3D": _convolution(0, 1, 2, 4, 3),
    "DEPTHWISE_CONV_2D": _depthwise,
    "TRANSPOSE_CONV": _transposed(2, 1, 2, 3, 0),
    TRANSPOSE_CONV_WITH_BIAS: _transposed(0, 1, 2, 3, 0),
    "CONV_3D_TRANSPOSE": _transposed(2, 0, 1, 2, 4, 3),
}
