"""Collecting statistics from a stream of values, at a fraction of what computing them cost."""

import math
from collections import defaultdict
from itertools import count

import numpy as np

from quantlens.calibrate.stats.channels import MOST_CHANNELS, ChannelStats
from quantlens.calibrate.stats.histogram import BINS, Histogram, top_bits
from quantlens.calibrate.stats.tensor_stats import TensorStats, merge
from quantlens.graph import Array, TensorId
from quantlens.graph.ranges import Range, union

# From here up a value may be a mask's, and telling that from the real ones takes them all.
LEAST_FILLER = 1000.0

_BATCH_VALUES = 1 << 12  # Fewer values wait for more, or NumPy's calls would be all the cost.
_MOST_COUNTED_WHOLE = 1 << 16
_SAMPLED = 1 << 12
_PICKS_PER_TAIL = 2  # So a tail holds about 0.07% of the values.
_COLUMNS = 1 << 11  # NumPy reduces long rows far quicker than short ones.


class Collector:
    """Gathers statistics. Its memory grows with the number of tensors, not of samples."""

    def __init__(self) -> None:
        self._waiting: dict[tuple[TensorId, int], bytearray] = defaultdict(bytearray)
        self._counted: dict[TensorId, TensorStats] = {}
        self._large: dict[TensorId, _Tally] = defaultdict(_Tally)

    def add(self, id: TensorId, values: Array) -> None:
        """`values` are float32."""
        width = values.shape[-1] if values.ndim else 1
        if values.size >= _BATCH_VALUES:
            if not self._large[id].add(values.reshape(-1, width)):
                self._count(id, values.reshape(-1, width))
        elif values.size:
            waiting = self._waiting[id, width]
            waiting += values.tobytes()
            if len(waiting) >= _BATCH_VALUES * values.itemsize:
                self._count_waiting(id, width)

    def finish(self) -> dict[TensorId, TensorStats]:
        for key in list(self._waiting):
            self._count_waiting(*key)
        large = {id: stats for id, tally in self._large.items() if (stats := tally.stats())}
        return merge([self._counted, large])

    def _count_waiting(self, id: TensorId, width: int) -> None:
        values = np.frombuffer(self._waiting.pop((id, width)), np.float32)
        self._count(id, values.reshape(-1, width))

    def _count(self, id: TensorId, rows: Array) -> None:
        channels = ChannelStats.of(rows) if rows.shape[1] <= MOST_CHANNELS else None
        new = TensorStats.of(rows, channels)
        self._counted[id] = self._counted[id].merged(new) if id in self._counted else new


class _Tally:
    """The statistics of a large tensor. Past 65,536 values, the histogram is sampled."""

    def __init__(self) -> None:
        self._counts = np.zeros(BINS, np.int64)
        self._range: Range | None = None
        self._channels: ChannelStats | None = None

    def add(self, rows: Array) -> bool:
        """False, with nothing added, for values that are huge or not numbers."""
        wide = rows.reshape(-1, _row_length(*rows.shape))
        lows, highs = wide.min(0), wide.max(0)
        range = Range(float(lows.min()), float(highs.max()))
        if not range.magnitude < LEAST_FILLER:
            return False
        channels, width = None, rows.shape[1]
        if width <= MOST_CHANNELS:
            sums = wide.sum(0).reshape(-1, width).sum(0, np.float64)
            extremes = lows.reshape(-1, width).min(0), highs.reshape(-1, width).max(0)
            channels = ChannelStats(len(rows), sums, *extremes)
        if self._range:
            range = union([self._range, range])
            channels = self._channels and self._channels.merged(channels)
        self._range, self._channels = range, channels
        if rows.size <= _MOST_COUNTED_WHOLE:
            np.add.at(self._counts, top_bits(rows), 1)
        else:
            self._count_some(wide, lows, highs)
        return True

    def _count_some(self, wide: Array, lows: Array, highs: Array) -> None:
        """The tails decide a range, so they are counted exactly, in the few columns that reach
        them. Between the tails, each picked value stands for those around it."""
        # With no common factor, the picks visit every channel and position alike.
        step = next(n for n in count(wide.size // _SAMPLED) if math.gcd(n, wide.size) == 1)
        picked = np.sort(wide.reshape(-1)[::step])[_PICKS_PER_TAIL:-_PICKS_PER_TAIL]
        low, high = picked[0], picked[-1]
        reaching = wide.take(np.flatnonzero((lows < low) | (highs > high)), axis=1)
        tails, bits = reaching[(reaching < low) | (reaching > high)], top_bits(picked)
        weight, left_over = divmod(wide.size - tails.size, picked.size - 1)
        np.add.at(self._counts, bits[1:-1], weight)
        # The first and last picks have values on one side only.
        np.add.at(self._counts, bits[[0, -1]], [weight // 2, weight - weight // 2])
        evenly = bits[np.arange(left_over) * picked.size // max(left_over, 1)]
        np.add.at(self._counts, np.concatenate([evenly, top_bits(tails)]), 1)

    def stats(self) -> TensorStats | None:
        histogram = Histogram.of_dense(self._counts)
        return self._range and TensorStats(self._range, histogram, channels=self._channels)


def _row_length(rows: int, width: int) -> int:
    """A multiple of `width` that divides the whole, and is not far over `_COLUMNS` if it can be."""
    most = max(min(_COLUMNS // width, rows // 8), 1)
    return width * next(n for n in range(most, 0, -1) if rows % n == 0)
