"""Scores of classes, as logits or as probabilities, and their softened reading."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from quantlens.graph import Array
from quantlens.graph.values import softmax
from quantlens.metrics.tasks.evidence import Output

_TEMPERATURE = 2.0
_WIDEST_MARGIN = 3.0  # In softened logits. A sample that is surer than this is softened more.
_STEP = 1 / 256  # That of a quantized probability. Smaller ones are not told apart.


def sigmoid(logits: Array) -> Array:
    return np.asarray(0.5 + 0.5 * np.tanh(0.5 * logits))


@dataclass(frozen=True)
class Scores:
    """How to read an array whose last axis is the classes."""

    are_logits: bool
    are_exclusive: bool  # One class wins, as under a softmax. Otherwise each is a yes or a no.

    @classmethod
    def of(cls, output: Output, classes: int, axis: int = -1) -> Self:
        if not output.is_probability:
            return cls(are_logits=True, are_exclusive=classes > 1)
        sums_to_one = output.kind == "SOFTMAX" or (
            output.kind != "LOGISTIC"
            and all(np.allclose(each.sum(axis), 1, atol=0.05) for each in output.examples)
        )
        return cls(are_logits=False, are_exclusive=classes > 1 and sums_to_one)

    def probabilities(self, values: Array) -> Array:
        if not self.are_logits:
            return values
        return softmax(values) if self.are_exclusive else sigmoid(values)

    def difference(self, reference: Array, candidate: Array) -> Array:
        """The candidate's softened probabilities less the reference's."""
        logits = self._logits(reference)
        temperature = self._temperature(logits)
        curve = softmax if self.are_exclusive else sigmoid
        return np.asarray(
            curve(self._logits(candidate) / temperature) - curve(logits / temperature)
        )

    def gradient(self, reference: Array, vector: Array) -> Array:
        """The gradient of the softened probabilities dotted with a vector."""
        logits = self._logits(reference)
        temperature = self._temperature(logits)
        if self.are_exclusive:
            soft = softmax(logits / temperature)
            by_logit = soft * (vector - (soft * vector).sum(-1, keepdims=True))
        else:
            soft = sigmoid(logits / temperature)
            by_logit = soft * (1 - soft) * vector
        return np.asarray(by_logit * self._slope(reference) / temperature)

    def _floor(self, values: Array) -> float:
        return float(min(_STEP, 1 / values.shape[-1]))

    def _logits(self, values: Array) -> Array:
        if self.are_logits:
            return np.maximum(values, -1e9)  # A masked class is minus infinity.
        floor = self._floor(values)
        logs = np.log(np.maximum(values + floor, floor / 2))
        if self.are_exclusive:
            return np.asarray(logs)
        return np.asarray(logs - np.log(np.maximum(1 - values + floor, floor / 2)))

    def _slope(self, values: Array) -> Array | float:
        """The derivative of `_logits`."""
        if self.are_logits:
            return 1.0
        floor = self._floor(values)
        slope = 1 / (values + floor)
        return slope if self.are_exclusive else slope + 1 / (1 - values + floor)

    def _temperature(self, logits: Array) -> float:
        """Enough to keep the sample's closest decision from being flat."""
        if self.are_exclusive:
            rows = logits.reshape(-1, logits.shape[-1])
            best = np.partition(rows[:: len(rows) // 4096 | 1], -2, axis=-1)
            margins = best[:, -1] - best[:, -2]
        else:
            margins = np.abs(logits)
        return max(_TEMPERATURE, float(margins.min(initial=np.inf)) / _WIDEST_MARGIN)
