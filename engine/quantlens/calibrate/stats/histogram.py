"""A histogram whose bins do not depend on the data, so that it merges exactly, in any order.

A value's bin is the top 16 bits of its float32 form: 128 bins for each power of two.
"""

import sys
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from quantlens.graph import Array

BINS = 1 << 16
_SIGN = 1 << 15
_INFINITY = 0x7F80
_SORT_BELOW = 1 << 14  # For fewer values, sorting them is quicker than scanning every bin.


def top_bits(values: Array) -> Array:
    halves = np.ascontiguousarray(values, np.float32).reshape(-1).view(np.uint16)
    return halves[1::2] if sys.byteorder == "little" else halves[::2]


def _value_of(keys: Array) -> Array:
    return (keys.astype(np.uint32) << 16).view(np.float32).astype(np.float64)


def _ends_of_runs(ordered: Array) -> Array:
    is_last = np.ones(ordered.size, bool)
    np.not_equal(ordered[1:], ordered[:-1], out=is_last[:-1])
    return is_last.nonzero()[0]


def _steps(totals: Array) -> Array:
    steps = totals.copy()
    steps[1:] -= totals[:-1]
    return steps


def _narrowed(counts: Array) -> Array:
    return counts.astype(np.min_scalar_type(counts.max(initial=0)))


@dataclass(frozen=True, eq=False)
class Histogram:
    keys: Array  # The bins that are in use, ascending.
    counts: Array  # In the narrowest type that holds them: a large model has millions.

    @classmethod
    def of(cls, values: Array) -> Self:
        bits = top_bits(values)
        if bits.size < _SORT_BELOW:
            bits = np.sort(bits)
            ends = _ends_of_runs(bits)
            return cls(bits[ends], _narrowed(_steps(ends + 1)))
        return cls.of_dense(np.bincount(bits, minlength=BINS))

    @classmethod
    def of_dense(cls, counts: Array) -> Self:
        keys = np.flatnonzero(counts > 0)
        return cls(keys.astype(np.uint16), _narrowed(counts[keys]))

    def merged(self, other: "Histogram") -> "Histogram":
        keys = np.concatenate([self.keys, other.keys])
        order = keys.argsort(kind="stable")
        keys, counts = keys[order], np.concatenate([self.counts, other.counts], dtype=np.int64)
        ends = _ends_of_runs(keys)
        return Histogram(keys[ends], _narrowed(_steps(counts[order].cumsum()[ends])))

    def count_beyond(self, magnitude: float) -> int:
        """The values that are surely further from 0. Far quicker than anything from `bins`."""
        return int(self.counts[self.keys % _SIGN > top_bits(np.array(magnitude))].sum())

    @cached_property
    def bins(self) -> tuple[Array, Array, Array]:
        """The lower edges, upper edges and counts of the finite bins, from left to right."""
        finite = self.keys % _SIGN < _INFINITY
        keys, counts = self.keys[finite], self.counts[finite].astype(np.int64)
        inner = _value_of(keys)
        largest = float(np.finfo(np.float32).max)
        outer = np.where(inner == 0, 0.0, np.clip(_value_of(keys + 1), -largest, largest))
        lows, highs = np.minimum(inner, outer), np.maximum(inner, outer)
        order = np.lexsort((highs, lows))
        return lows[order], highs[order], counts[order]
