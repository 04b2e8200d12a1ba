"""Summing errors sample by sample, so that no output has to be kept."""

import math
from dataclasses import dataclass, field

import numpy as np

from quantlens.graph import Array, Tensor
from quantlens.metrics.comparison import OutputError


def energies(expected: Array, actual: Array) -> tuple[float, float]:
    """The summed squares of the signal and of the error, where `expected` is finite."""
    counted = np.isfinite(expected)
    signal = expected[counted].astype(np.float64)
    return float(np.square(signal).sum()), float(np.square(actual[counted] - signal).sum())


def noise_share(signal: float, error: float) -> float:
    if error == 0:
        return 0.0
    return error / signal if signal and math.isfinite(error) else math.inf


@dataclass
class OutputTally:
    tensor: Tensor
    by_sample: dict[int, tuple[float, float]] = field(default_factory=dict)  # See `energies`.
    largest: float = 0.0
    has_new_nan: bool = False
    equal: int = 0
    compared: int = 0

    def add(self, sample: int, expected: Array, actual: Array) -> None:
        if expected.dtype.kind != "f":  # Indices are no nearer for being close.
            self.equal += int((expected == actual).sum())
            self.compared += expected.size
            return
        self.by_sample[sample] = energies(expected, actual)
        counted = np.isfinite(expected)
        largest = float(np.abs(actual[counted] - expected[counted]).max(initial=0.0))
        self.largest = max(self.largest, math.inf if math.isnan(largest) else largest)
        self.has_new_nan |= bool((np.isnan(actual) & ~np.isnan(expected)).any())

    def shares(self, samples: int) -> Array:
        """Each sample's squared error, as a share of the mean signal."""
        shares = np.zeros(samples)
        if self.by_sample:
            signals, errors = np.array(list(self.by_sample.values())).T
            shares[list(self.by_sample)] = errors / (signals.mean() or 1)
        return shares

    def result(self) -> OutputError:
        id, name = self.tensor.id, self.tensor.name
        if not self.by_sample:
            return OutputError(
                id, name, equal=self.equal / self.compared if self.compared else None
            )
        signals, errors = np.array(list(self.by_sample.values())).T
        noise, uncertainty = noise_share(float(signals.sum()), float(errors.sum())), 0.0
        if 0 < noise < math.inf:
            uncertainty = float(np.linalg.norm(errors - noise * signals) / signals.sum())
        return OutputError(id, name, noise, uncertainty, self.largest, self.has_new_nan)
