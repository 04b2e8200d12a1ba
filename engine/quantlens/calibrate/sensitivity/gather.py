"""One backward pass a sample, in the child process, summed into each tensor's sensitivity."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from quantlens.calibrate.gradients import Tape, TapeProgram, Visit
from quantlens.calibrate.sensitivity.values import Sensitivity
from quantlens.data.sample import Carried
from quantlens.graph import Array, TensorId
from quantlens.runtime.model import Streaming

_DROPPED_BITS = 18  # A bin is the top 14 bits of a float32: 32 bins for each power of two.
_BINS = 1 << (32 - _DROPPED_BITS)
_MOST_COUNTED = 1 << 16  # Of a tensor's values in one sample.
_EVENLY = 0.1  # The share of the picks that ignore the gradient.


class Seeder(Protocol):
    def seed(self, reference: Sequence[Array], random: np.random.Generator) -> list[Array | None]:
        """The gradient of the task's smooth reading, dotted with a Gaussian vector."""


class Objective(NamedTuple):
    """What is differentiated for one entry: a task's reading of these tensors."""

    tensors: tuple[TensorId, ...]
    seeder: Seeder


class Differentiator:
    def __init__(
        self,
        program: TapeProgram,
        objectives: Mapping[int, Objective],
        streaming: Streaming,
        kernels: str,
    ) -> None:
        self._tape, self._objectives = Tape(program, streaming, kernels, 1), objectives
        self._seeds: list[dict[TensorId, Array]] = []

    def forward(self, index: int, entry: int, inputs: Sequence[Array | Carried]) -> None:
        """`index` seeds the sample's Gaussian vector, so that a run can be repeated."""
        self._tape.forward(entry, inputs)
        if entry not in self._objectives:  # A prefill counts only through the cache that it fills.
            self._seeds.append({})
            return
        ids, seeder = self._objectives[entry]
        seeds = seeder.seed([self._tape.value(id) for id in ids], np.random.default_rng(index))
        self._seeds.append(
            {id: each for id, each in zip(ids, seeds, strict=True) if each is not None}
        )

    def backward(self, visit: Visit) -> None:
        seeds, self._seeds = self._seeds, []
        with np.errstate(all="ignore"):
            self._tape.backward(seeds, visit)


class Gatherer(Differentiator):
    def __init__(
        self,
        program: TapeProgram,
        objectives: Mapping[int, Objective],
        streaming: Streaming,
        kernels: str,
    ) -> None:
        super().__init__(program, objectives, streaming, kernels)
        self._sums: dict[TensorId, Sums] = {}

    def run(
        self, index: int, entry: int, inputs: Sequence[Array | Carried], ends_window: bool
    ) -> None:
        self.forward(index, entry, inputs)
        if ends_window:
            self.backward(self._visit)

    def finish(self) -> dict[TensorId, "Sums"]:
        for sums in self._sums.values():
            sums.compact()
        return self._sums

    def _visit(self, id: TensorId, values: Array, gradient: Array) -> None:
        if values.size:
            width = values.shape[-1] if values.ndim else 1
            sums = self._sums.get(id) or self._sums.setdefault(id, Sums(width))
            sums.add(values.reshape(-1, width), gradient.reshape(-1, width))


class Sums:
    def __init__(self, width: int) -> None:
        self.rows = 0
        self.weights, self.squares = np.zeros(width), np.zeros(width)
        self.keys: Array = np.arange(0)
        self.histogram: Array = np.zeros(_BINS)

    def add(self, values: Array, gradient: Array) -> None:
        weights = np.square(gradient, dtype=np.float32)
        weights *= values != 0
        ones = np.ones(len(values), np.float32)
        by_channel, squares = ones @ weights, ones @ np.square(values)
        if not np.isfinite(by_channel).all():
            return
        self._add_channels(len(values), by_channel, np.nan_to_num(squares))
        if values.size > _MOST_COUNTED and len(values) > 1 and by_channel.any():
            picked, factors = weighted_picks(
                weights @ np.ones(values.shape[1], np.float32), _MOST_COUNTED // values.shape[1] + 1
            )
            values, weights = values[picked], weights[picked] * factors[:, None]
        keys = np.ascontiguousarray(values, np.float32).view(np.uint32).ravel() >> _DROPPED_BITS
        np.add.at(self.histogram, keys, weights.ravel().astype(np.float64))

    def _add_channels(self, rows: int, weights: Array, squares: Array) -> None:
        if weights.size != self.weights.size:  # The last axis is free.
            self.rows, rows = self.rows * self.weights.size, rows * weights.size
            self.weights, self.squares, weights, squares = (
                each.sum(keepdims=True) for each in (self.weights, self.squares, weights, squares)
            )
        self.rows += rows
        self.weights += weights
        self.squares += squares

    def compact(self) -> None:
        self.keys = np.flatnonzero(self.histogram)
        self.histogram = self.histogram[self.keys]

    def merge(self, other: "Sums") -> None:
        """Both are compact."""
        self._add_channels(other.rows, other.weights, other.squares)
        self.keys, places = np.unique(np.concatenate([self.keys, other.keys]), return_inverse=True)
        self.histogram = np.bincount(places, np.concatenate([self.histogram, other.histogram]))

    def result(self, samples: int) -> Sensitivity:
        middles = (self.keys << _DROPPED_BITS | 1 << (_DROPPED_BITS - 1)).astype(np.uint32)
        values = middles.view(np.float32)
        order = np.flatnonzero(np.isfinite(values))
        order = order[np.argsort(values[order])]
        powers = self.squares / max(self.rows, 1)
        return Sensitivity(
            self.weights / samples,
            powers,
            values[order].astype(np.float64),
            self.histogram[order] / samples,
        )


def weighted_picks(weights: Array, count: int) -> tuple[Array, Array]:
    """Up to `count` positions, picked mostly by weight, and how many each one stands for.

    In a detector nearly all of the weight lies in a few positions, which even picks would miss.
    """
    total = float(weights.sum())
    chances = np.full(len(weights), (_EVENLY if total else 1) / len(weights))
    if total:
        chances += (1 - _EVENLY) * weights / total
    picks = np.searchsorted(np.cumsum(chances), (np.arange(count) + 0.5) / count)
    picked, times = np.unique(np.minimum(picks, len(weights) - 1), return_counts=True)
    return picked, (times / (count * chances[picked])).astype(np.float32)
