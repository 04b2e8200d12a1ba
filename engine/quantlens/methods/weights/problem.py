"""The least-squares problem of one layer's weights, as groups × outputs × inputs."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from quantlens.graph import Array, Encoding
from quantlens.methods.weights.grid import Grid
from quantlens.methods.weights.moments import Moments
from quantlens.reasons import Reason

# The covariance's diagonal is raised by this share of its mean, and more where patches are few.
_DAMPING, _SCARCITY_DAMPING = 0.003, 0.1
_MEDIANS = 6  # The median energy, times this, stands in for the mean.

# From weights, the scale of each and the limits, to whole steps.
Rounder = Callable[[Array, Array, tuple[int, int]], Array]


def nearest(weights: Array, scales: Array, limits: tuple[int, int]) -> Array:
    return np.asarray(np.minimum(np.maximum(np.rint(weights / scales), limits[0]), limits[1]))


class LayerProblem:
    def __init__(self, original: Array, planned: Encoding, seen: Moments) -> None:
        self.original, self.seen = original, seen
        self.grid = Grid.of(planned, original.shape)
        self.covariance = _damped(seen, self.grid.has_blocks)
        self.covariance32 = self.covariance.astype(np.float32)
        # The methods may change the grid, and the rest.
        self.weights = original.astype(np.float32)
        self.rounder: Rounder = nearest
        self.importance = np.diagonal(self.covariance, axis1=1, axis2=2)  # Of each input's error.
        self.mean_drift: Array | float = 0.0  # What the bias makes up for besides rounding.
        self.reasons: list[Reason] = []

    @property
    def scales(self) -> Array:
        return self.grid.scales_of(self.weights.shape)

    @cached_property
    def steps(self) -> Array:
        """The integer weights, unless a method has set them."""
        return self.rounder(self.weights, self.scales, self.grid.limits)

    def errors(self, rounded: Array) -> Array:
        """The mean squared error of each output with these weights, as groups × outputs × 1."""
        differences = self.weights - rounded
        return np.asarray(
            np.sum(differences @ self.covariance32 * differences, axis=2, keepdims=True)
        )

    def bias_shift(self) -> Array:
        lost = np.einsum("god,gd->go", self.original - self.steps * self.scales, self.seen.mean)
        return np.asarray(lost + self.mean_drift).reshape(-1)


def _damped(seen: Moments, has_blocks: bool) -> Array:
    inputs = seen.mean.shape[1]
    energies = np.diagonal(seen.covariance, axis1=1, axis2=2)
    mean = energies.mean(axis=1, keepdims=True)
    mean, scarcity = np.where(mean > 0, mean, 1), _SCARCITY_DAMPING * inputs / seen.patches
    damping = mean * (_DAMPING + scarcity)
    if has_blocks:  # In a language model, a few huge inputs would make the mean drown the rest.
        typical = np.median(energies, axis=1, keepdims=True)
        typical = np.where(typical > 0, np.minimum(_MEDIANS * typical, 2 * mean), mean)
        damping = _DAMPING * (energies + typical) + scarcity * typical
    damped = seen.covariance.copy()
    damped[:, range(inputs), range(inputs)] += damping
    return damped
