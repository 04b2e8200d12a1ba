"""How a histogram becomes a range."""

import numpy as np

from quantlens.calibrate.stats.tensor_stats import TensorStats
from quantlens.graph import Array
from quantlens.graph.ranges import LIMITS, Range

_BINS = 1024
_SHRINKS = np.geomspace(1, 1 / 64, 96)


def choose_range(stats: TensorStats, method: str, dtype: str, percentile: float) -> Range:
    if method == "percentile":
        chosen = Range(stats.quantile(1 - percentile / 100), stats.quantile(percentile / 100))
        return chosen if chosen.span else stats.range  # A nearly dead tensor must not become dead.
    if method == "mse":
        if dtype not in stats.least_squares:
            stats.least_squares[dtype] = _least_squares(stats, dtype)
        return stats.least_squares[dtype]
    return stats.range


def _least_squares(stats: TensorStats, dtype: str) -> Range:
    """Weighs what clipping loses against a finer step, moving each bound in turn."""
    whole = stats.finite_range
    if not whole.span:
        return whole
    edges, counts = stats.binned(_BINS)
    values = (edges[:-1] + edges[1:]) / 2
    rounded = stats.count_outside(Range(0.0, 0.0))  # 0 itself is always exact.
    levels = LIMITS[dtype][1] - LIMITS[dtype][0]

    def best(lows: Array, highs: Array) -> tuple[Array, Array]:
        lows, highs = np.broadcast_arrays(lows, highs)
        span = 2 * np.maximum(-lows, highs) if dtype == "int16" else highs - lows
        clipping = np.square(values - np.clip(values, lows[:, None], highs[:, None])) @ counts
        index = np.argmin(clipping + rounded * np.square(span / levels) / 12)
        return lows[index], highs[index]

    low, high = np.float64(min(whole.low, 0)), np.float64(max(whole.high, 0))
    lows, highs = best(low * _SHRINKS, high * _SHRINKS)
    if dtype != "int16":
        lows, highs = best(low * _SHRINKS, highs)
        lows, highs = best(lows, high * _SHRINKS)
    return Range(max(float(lows), whole.low), min(float(highs), whole.high))
