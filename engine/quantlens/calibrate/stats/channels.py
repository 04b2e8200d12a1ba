"""Statistics along a tensor's last axis."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from quantlens.graph import Array

# Wider than any layer's input; a longer last axis is time or a flattened image.
MOST_CHANNELS = 1 << 15


@dataclass(frozen=True, eq=False)
class ChannelStats:
    rows: int
    sums: Array  # float64
    lows: Array
    highs: Array

    @classmethod
    def of(cls, rows: Array) -> Self:
        with np.errstate(invalid="ignore"):  # Infinities of both signs.
            return cls(len(rows), rows.sum(0, np.float64), rows.min(0), rows.max(0))

    @property
    def means(self) -> Array:
        return self.sums / self.rows

    def merged(self, other: "ChannelStats | None") -> "ChannelStats | None":
        """None where the last axis is free, and differs between samples."""
        if other is None or other.sums.size != self.sums.size:
            return None
        lows, highs = np.minimum(self.lows, other.lows), np.maximum(self.highs, other.highs)
        return ChannelStats(self.rows + other.rows, self.sums + other.sums, lows, highs)
