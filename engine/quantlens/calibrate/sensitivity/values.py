"""The sensitivity of one tensor, and the loss that it predicts for a range."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from quantlens._util import text
from quantlens.graph import Array, Graph, OperatorId, TensorId
from quantlens.graph.ranges import Range

# Clipping errors all point one way, so they add up where rounding errors cancel.
CLIPPING_FACTOR = 4.0


@dataclass(frozen=True, eq=False)
class Sensitivity:
    """A value's weight is its squared gradient: the task's loss for each unit of squared error.

    Weights are summed over one sample. Zeros are left out, since they round without error.
    """

    channel_weights: Array  # Along the last axis, or one sum where that axis varies.
    channel_powers: Array  # The mean square of each channel's values.
    values: Array  # The middles of the bins of a histogram, in order.
    weights: Array  # The weight in each of those bins.

    @property
    def total(self) -> float:
        return float(self.channel_weights.sum())

    def rounding_loss(self, step: Array | float) -> Array:
        return np.asarray(self.total * np.square(step) / 12)

    def clipping_loss(self, low: Array | float, high: Array | float) -> Array:
        """For one range, or for arrays of bounds."""
        clipped = np.clip(self.values, np.expand_dims(low, -1), np.expand_dims(high, -1))
        return np.asarray(CLIPPING_FACTOR * (np.square(self.values - clipped) @ self.weights))

    def shares_between(self, edges: Array) -> Array:
        """The share of the weight in each bin of a plot, which has these edges."""
        if not self.weights.sum():
            return np.zeros(len(edges) - 1)
        below = np.concatenate([[0], np.cumsum(self.weights)]) / self.weights.sum()
        # A bin's weight is spread over its width, which is at most 1/32 of its value.
        reach = np.abs(self.values) / 64
        places = np.stack([self.values - reach, self.values + reach], 1).ravel()
        shares = np.stack([below[:-1], below[1:]], 1).ravel()
        return np.asarray(np.diff(np.interp(edges, np.maximum.accumulate(places), shares)))

    def central(self, share: float) -> Range:
        """The values between which this share of the weight lies."""
        below = np.cumsum(self.weights)
        ends = np.searchsorted(below, below[-1] * np.array([1 - share, 1 + share]) / 2)
        return Range(*self.values[ends].tolist())

    def loss(self, covered: Range, step: float) -> float:
        # A bin's middle may lie a little beyond the extreme value in it.
        margin = 1 + 2.0**-6
        clipping = self.clipping_loss(covered.low * margin, covered.high * margin)
        return float(self.rounding_loss(step) + clipping)


@dataclass(frozen=True, eq=False)
class Sensitivities:
    """Those of one graph's float activations."""

    tensors: Mapping[TensorId, Sensitivity] = field(default_factory=dict)
    samples: int = 0
    measured_gains: tuple[OperatorId, ...] = ()  # They have no gradient rule, so were measured.
    failure: str | None = None  # Why the runtime could not measure them.

    def warnings(self, graph: Graph) -> Iterator[str]:
        if self.failure:
            yield f"The methods that need sensitivities have no effect, since {self.failure}."
        if kinds := sorted({graph.operators[id].display_kind for id in self.measured_gains}):
            yield (
                f"There is no gradient rule for {text.listing(kinds)}, so the sensitivities before "
                "it come from measuring how it passes noise on."
            )
