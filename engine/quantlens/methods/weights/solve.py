"""Solving one layer's problem, in the child process that holds its inputs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from quantlens.graph import Array, Encoding, TensorId
from quantlens.methods.layerwise.activations import Activations
from quantlens.methods.weights.moments import Moments, moments
from quantlens.methods.weights.problem import LayerProblem
from quantlens.methods.weights.rows import pick_rows
from quantlens.ops.linear import Linear
from quantlens.plan.refinements import LayerFit

if TYPE_CHECKING:
    from quantlens.methods.weights.fitter import WeightMethod

_WEIGHTS_AT_ONCE = 1 << 22  # Solving takes about twenty arrays of this size.


class Layer(NamedTuple):
    linear: Linear
    weights: Array
    planned: Encoding
    has_bias: bool
    input: tuple[TensorId, Encoding]
    output: TensorId
    shortcut: TensorId | None  # What its output is added to.


def fit_layer(
    held: Activations, methods: Sequence["WeightMethod"], layer: Layer
) -> LayerFit | None:
    linear, params = layer.linear, layer.planned.params
    assert params is not None
    original, exact = linear.matrices(layer.weights), held.exact[layer.input[0]]
    errors = held.errors(layer.shortcut) if layer.shortcut else None
    importance: Mapping[int, Array] = held.importance.pop(layer.output, {})
    if not importance and layer.shortcut and params.block_size:
        importance = _importance_by_norm(held.exact[layer.shortcut], original.shape[1])
    picks = pick_rows(linear, [each.shape for each in exact], importance)
    noisy = held.as_read(*layer.input)
    seen = moments(linear, original, exact, noisy, errors, picks, centred=layer.has_bias)
    if not all(np.isfinite(each).all() for each in seen):
        return None

    # Outputs with scales of their own are independent, so a large layer is solved in parts.
    outputs = original.shape[1]
    is_divisible = linear.groups == 1 and np.ptp(params.scale) > 0
    count = -(-original.size // _WEIGHTS_AT_ONCE) if is_divisible else 1
    parts = [slice(outputs * at // count, outputs * (at + 1) // count) for at in range(count)]
    fits = [
        _fit_outputs(methods, layer, seen, part if count > 1 else slice(None)) for part in parts
    ]
    scales = [each.encoding.params.scale for each in fits if each.encoding.params]
    shifts = [each.bias_shift for each in fits if each.bias_shift is not None]
    return LayerFit(
        Encoding(layer.planned.dtype, replace(params, scale=np.concatenate(scales))),
        np.ascontiguousarray(linear.weights(np.concatenate([each.stored for each in fits], 1))),
        np.concatenate(shifts) if shifts else None,
        fits[0].reasons,
    )


def _fit_outputs(
    methods: Sequence["WeightMethod"], layer: Layer, seen: Moments, outputs: slice
) -> LayerFit:
    """The weights that it stores are still matrices."""
    dtype, params = layer.planned
    assert params is not None
    problem = LayerProblem(
        layer.linear.matrices(layer.weights)[:, outputs],
        Encoding(dtype, replace(params, scale=params.scale[outputs])),
        seen._replace(
            drift_mean=seen.drift_mean[:, outputs],
            drift_covariance=seen.drift_covariance[:, outputs],
        ),
    )
    for method in methods:
        method.prepare(problem)
    for method in methods:
        method.round(problem)
    stored, shift = problem.grid.stored(problem.steps), None
    if layer.has_bias:
        shift = problem.bias_shift()
    return LayerFit(problem.grid.encoding, stored, shift, tuple(problem.reasons))


def _importance_by_norm(residuals: Sequence[Array], width: int) -> dict[int, Array]:
    """In place of gradients. The next norm divides each token's error by that token's size."""
    powers = [np.square(each.reshape(-1, width)).sum(axis=1) for each in residuals]
    typical = np.median(np.concatenate(powers)) or 1.0
    return {index: typical / np.maximum(each, typical) for index, each in enumerate(powers)}
