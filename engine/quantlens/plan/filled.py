"""Telling a tensor's real values from a filler: a huge value that stands for "not this one"."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from quantlens.calibrate import Stats, TensorStats, constant_stats
from quantlens.calibrate.stats.collector import LEAST_FILLER
from quantlens.graph import Graph, TensorId
from quantlens.graph.ranges import Range
from quantlens.plan.known_ranges import Ranges

# A filler is this many times larger than every real value.
_LEAST_GAP = 32.0


class Split(NamedTuple):
    real: Range
    least: float  # The smallest real magnitude that is not 0.
    filler: float | None


@dataclass(frozen=True)
class Filled:
    graph: Graph
    stats: Stats
    ranges: Ranges  # Before any is narrowed.

    def filler(self, id: TensorId) -> float | None:
        return self.split(id).filler if self.magnitude(id) >= LEAST_FILLER else None

    def magnitude(self, id: TensorId) -> float:
        """NaN, which no comparison takes, where there is no range."""
        return self.ranges[id].range.magnitude if id in self.ranges else math.nan

    def split(self, id: TensorId) -> Split:
        stats = self.stats.get(id) or constant_stats(self.graph.tensors[id])
        if stats is None or stats.nans:
            return Split(self.ranges[id].range if id in self.ranges else Range(0, 0), 0.0, None)
        return _split(stats)


def _split(stats: TensorStats) -> Split:
    lows, highs, _ = stats.histogram.bins
    lows, highs = np.clip(lows, *stats.range), np.clip(highs, *stats.range)
    sizes = np.maximum(np.abs(lows), np.abs(highs))
    steps = np.unique([0.0, *sizes, stats.range.magnitude])
    gaps = steps[1:][(steps[1:] >= LEAST_FILLER) & (steps[1:] >= _LEAST_GAP * steps[:-1])]
    is_real = sizes < (gaps[0] if gaps.size else np.inf)
    real = Range(lows[is_real].min(), highs[is_real].max()) if is_real.any() else Range(0.0, 0.0)
    least = min(sizes[is_real & (sizes > 0)], default=0.0)
    fillers = [each for each in stats.range if gaps.size and abs(each) >= gaps[0]]
    one_sided = fillers and min(fillers) * max(fillers) > 0
    return Split(Range(*map(float, real)), float(least), fillers[0] if one_sided else None)
