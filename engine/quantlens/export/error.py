"""How far one model's outputs are from another's."""

import math
from dataclasses import dataclass

import numpy as np

from quantlens.graph import Array


@dataclass
class ErrorSum:
    signal: float = 0.0
    error: float = 0.0

    def add(self, expected: Array, actual: Array) -> None:
        """Values that are not finite in `expected` are left out."""
        counted = np.isfinite(expected)
        reference = expected[counted].astype(np.float64)
        self.signal += float(np.square(reference).sum())
        self.error += float(np.square(actual[counted] - reference).sum())

    @property
    def sqnr(self) -> float:
        """Signal to error in dB; infinite where there is no error."""
        if self.error == 0:
            return math.inf
        ratio = self.signal / self.error
        return 10 * math.log10(ratio) if ratio > 0 else -math.inf
