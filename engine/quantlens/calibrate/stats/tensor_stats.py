"""The statistics of one tensor."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from quantlens.calibrate.stats.channels import ChannelStats
from quantlens.calibrate.stats.histogram import Histogram
from quantlens.graph import Array, TensorId
from quantlens.graph.ranges import Range, union


@dataclass(frozen=True, eq=False)
class TensorStats:
    range: Range  # Exact, with any infinities; NaN is left out.
    histogram: Histogram
    nans: int = 0
    channels: ChannelStats | None = None
    least_squares: dict[str, Range] = field(default_factory=dict)  # A cache, by integer type.

    @classmethod
    def of(cls, values: Array, channels: ChannelStats | None = None) -> Self:
        lows, highs = (channels.lows, channels.highs) if channels else (values, values)
        low, high, nans = float(lows.min()), float(highs.max()), 0
        if math.isnan(low):
            numbers = values[~np.isnan(values)]
            nans = values.size - numbers.size
            low, high = (float(numbers.min()), float(numbers.max())) if numbers.size else (0.0, 0.0)
        return cls(Range(low, high), Histogram.of(values), nans, channels)

    def merged(self, other: "TensorStats") -> "TensorStats":
        histogram = self.histogram.merged(other.histogram)
        channels = self.channels and self.channels.merged(other.channels)
        range = union([self.range, other.range])
        return TensorStats(range, histogram, self.nans + other.nans, channels)

    @property
    def count(self) -> int:
        return int(self.histogram.counts.sum())

    @cached_property
    def finite_range(self) -> Range:
        if math.isfinite(self.range.magnitude):
            return self.range
        edges, _ = self._cumulative
        return Range(float(edges[0]), float(edges[-1]))

    @cached_property
    def _cumulative(self) -> tuple[Array, Array]:
        """Points of the count up to each value, spreading a bin's values evenly over it."""
        lows, highs, counts = self.histogram.bins
        if not counts.size:
            return np.zeros(1), np.zeros(1)
        totals = np.cumsum(counts)
        edges = np.clip(np.stack([lows, highs], axis=1).reshape(-1), *self.range)
        return edges, np.stack([totals - counts, totals], axis=1).reshape(-1).astype(np.float64)

    def count_below(self, values: Array | float) -> Array:
        """How many finite values are less than each of `values`, to the histogram's precision."""
        edges, totals = self._cumulative
        return np.asarray(np.interp(np.nextafter(values, -np.inf), edges, totals, left=0.0))

    def count_outside(self, range: Range) -> int:
        above = np.nextafter(np.nextafter(range.high, np.inf), np.inf)
        inside = self.count_below(above) - self.count_below(range.low)
        return round(self.count - self.nans - float(inside))

    def quantile(self, share: float) -> float:
        edges, totals = self._cumulative
        return float(np.interp(share * totals[-1], totals, edges))

    def binned(self, count: int, range: Range | None = None) -> tuple[Array, Array]:
        """Edges and counts of equal bins over `range`, or over the finite values, for a plot."""
        low, high = range or self.finite_range
        if low == high:
            margin = abs(low) / 2 or 0.5
            low, high = low - margin, high + margin
        edges = np.linspace(low, high, count + 1)
        closed = np.append(edges[:-1], np.nextafter(np.nextafter(high, np.inf), np.inf))
        return edges, np.diff(self.count_below(closed))


Stats = Mapping[TensorId, TensorStats]


def merge(parts: Iterable[Stats]) -> dict[TensorId, TensorStats]:
    """What one run over all the parts' samples would give."""
    whole: dict[TensorId, TensorStats] = {}
    for part in parts:
        for id, stats in part.items():
            whole[id] = whole[id].merged(stats) if id in whole else stats
    return whole
