"""The factor for each class of channels that gives the least predicted loss.

Raising a channel makes its rounding matter less, but widens its tensor's range, and shrinks the
weights that read it. The loss of activations and weights together is convex in the logarithms of
the factors, so gradient descent finds its minimum.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from quantlens.calibrate import Stats
from quantlens.calibrate.sensitivity import Sensitivity
from quantlens.graph import Array, Graph, TensorId
from quantlens.methods.rescaling.classes import PINNED, Classes
from quantlens.ops.table import moved_from

_STEPS, _FIRST_RATE = 150, 0.15
_MOST_LOG = 2.5  # Other samples will use a quiet channel more than these did.
_SHARPNESS = 12  # The power of the norm that stands for a maximum.
_ACTIVATION_STEPS, _WEIGHT_STEPS = 255, 127


class _Activation(NamedTuple):
    classes: Array
    reaches: Array  # How far each channel goes below and above 0, as two rows.
    weights: Array

    def gradient(self, logs: Array) -> Array:
        """By channel, of the loss span² · Σ weights / (12 · steps²)."""
        factors = np.exp(logs[self.classes])
        sides, shares = _soft_maximum(self.reaches * factors)
        span, weights = sides.sum(), self.weights / factors**2
        scale = 1 / (12 * _ACTIVATION_STEPS**2)
        gradient = 2 * span * weights.sum() * (sides @ shares) - 2 * span**2 * weights
        return np.asarray(scale * gradient)


class _Weights(NamedTuple):
    classes: Array  # Of the layer's input.
    peaks: Array  # The largest weight from each input channel to each output.
    input_powers: Array  # Summed over the filter's taps.
    output_weights: Array

    def gradient(self, logs: Array) -> Array:
        """By input channel, of the loss Σ output weights · largest² · Σ powers / (12 · steps²)."""
        factors = np.exp(logs[self.classes]).astype(np.float32)
        largest, shares = _soft_maximum(self.peaks / factors)
        by_output, powers = self.output_weights * largest**2, self.input_powers * factors**2
        scale = 1 / (12 * _WEIGHT_STEPS**2)
        gradient = 2 * by_output.sum() * powers - 2 * powers.sum() * (by_output @ shares)
        return np.asarray(scale * gradient)


def _soft_maximum(rows: Array) -> tuple[Array, Array]:
    """Of each row, and the share that each entry has in it."""
    peaks = rows.max(1, keepdims=True)
    ratios = np.maximum(rows / np.where(peaks > 0, peaks, 1), 0.01)  # Subnormal powers are slow.
    powers = ratios**_SHARPNESS
    totals = powers.sum(1, keepdims=True)
    return (peaks * totals ** (1 / _SHARPNESS))[:, 0], powers / totals


def best_factors(
    graph: Graph, classes: Classes, stats: Stats, known: Mapping[TensorId, Sensitivity]
) -> Array:
    terms: list[_Activation | _Weights] = []
    for id, own in classes.of.items():
        if (channels := stats[id].channels) and not moved_from(graph, id):
            reaches = np.maximum([-channels.lows, channels.highs], 0).astype(np.float64)
            terms.append(_Activation(own, reaches, known[id].channel_weights))
    for layer in classes.layers:
        input, output = str(layer.inputs[0]), layer.outputs[0]
        # A depthwise layer has a scale for each input channel, so its weights round as before.
        if input in classes.of and output in known and layer.kind != "DEPTHWISE_CONV_2D":
            weights = graph.tensors[str(layer.inputs[1])].values()
            taps = np.abs(weights).reshape(len(weights), -1, weights.shape[-1])
            powers = known[input].channel_powers * taps.shape[1]
            terms.append(
                _Weights(classes.of[input], taps.max(1), powers, known[output].channel_weights)
            )
    return np.asarray(np.exp(_minimum(terms, classes.count)), np.float32)


def _minimum(terms: list[_Activation | _Weights], count: int) -> Array:
    """By Adam, whose steps suit classes with losses that lie orders of magnitude apart."""
    logs, mean, square = np.zeros((3, count))
    for step in range(1, _STEPS + 1):
        gradient = np.zeros(count)
        for term in terms:
            np.add.at(gradient, term.classes, term.gradient(logs))
        mean, square = 0.8 * mean + 0.2 * gradient, 0.95 * square + 0.05 * gradient**2
        size = np.sqrt(square / (1 - 0.95**step))
        direction = np.divide(mean / (1 - 0.8**step), size, out=np.zeros(count), where=size > 0)
        logs = np.clip(logs - _FIRST_RATE * (1 - step / _STEPS) * direction, -_MOST_LOG, _MOST_LOG)
        logs[PINNED] = 0
    return np.asarray(logs)
