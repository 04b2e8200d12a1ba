"""A histogram whose bins do not depend on the data, so that it merges exactly, in any order.

A value's bin is the top 16 bits of its float32 form: 128 bins for each power of two.
"""

import sys
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from quantlens.graph import Array

_BINS = 1 << 16
_SIGN = 1 << 15
_INFINITY = 0x7F80
_SORT_BELOW = 1 << 12  # For fewer values, sorting them is quicker than scanning every bin.


def _top_bits(values: Array) -> Array:
    halves = np.ascontiguousarray(values, np.float32).reshape(-1).view(np.uint16)
    return halves[1::2] if sys.byteorder == "little" else halves[::2]


def _value_of(keys: Array) -> Array:
    return (keys.astype(np.uint32) << 16).view(np.float32).astype(np.float64)


@dataclass(frozen=True, eq=False)
class Histogram:
    keys: Array  # The bins that are in use, ascending.
    counts: Array

    @classmethod
    def of(cls, values: Array) -> Self:
        bits = _top_bits(values)
        if bits.size < _SORT_BELOW:
            return cls(*np.unique(bits, return_counts=True))
        dense = np.bincount(bits, minlength=_BINS)
        keys = np.flatnonzero(dense > 0)
        return cls(keys.astype(np.uint16), dense[keys])

    def merged(self, other: "Histogram") -> "Histogram":
        keys = np.union1d(self.keys, other.keys)
        counts = np.zeros(keys.size, np.int64)
        for part in self, other:
            counts[np.searchsorted(keys, part.keys)] += part.counts
        return Histogram(keys, counts)

    @cached_property
    def bins(self) -> tuple[Array, Array, Array]:
        """The lower edges, upper edges and counts of the finite bins, from left to right."""
        finite = self.keys % _SIGN < _INFINITY
        keys, counts = self.keys[finite], self.counts[finite]
        inner = _value_of(keys)
        largest = float(np.finfo(np.float32).max)
        outer = np.where(inner == 0, 0.0, np.clip(_value_of(keys + 1), -largest, largest))
        lows, highs = np.minimum(inner, outer), np.maximum(inner, outer)
        order = np.lexsort((highs, lows))
        return lows[order], highs[order], counts[order]
