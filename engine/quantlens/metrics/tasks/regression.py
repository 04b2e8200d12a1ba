"""Regression: values that are used as they are, signals and audio among them."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from quantlens.graph import Array
from quantlens.metrics.tasks.base import Outputs, Task, closeness, difference, gaussian
from quantlens.metrics.tasks.evidence import Evidence, Output

_HALFWAY = 0.065  # The agreement is 95 at 24.7 dB, and 50 at 11.9 dB.
_TOLERANCE = 0.05  # Of a probability or a mask.
_LEAST_PROBABILITY = 0.1  # Errors in smaller probabilities are measured against this.
_MOST_PIECES = 8  # More are steps of one sequence, not different quantities.


class _Part(NamedTuple):
    """An output, or the columns of it that hold one quantity."""

    position: int
    columns: slice
    is_real: bool
    is_probability: bool
    weight: float  # In the smooth reading.

    def of(self, outputs: Outputs) -> Array:
        return np.atleast_1d(outputs[self.position])[..., self.columns]


class Regression(Task):
    name = "regression"
    measure = "closeness of the values"

    def __init__(self, evidence: Evidence) -> None:
        super().__init__(evidence, evidence.outputs)
        self._parts = [part for each in evidence.outputs for part in _parts(evidence, each)]
        self.clue = _clue(evidence)
        self.reading = "Its values are compared with the float model's, and 25 dB is about 95."
        if any(part.is_probability for part in self._parts):
            self.reading += f" Values from 0 to 1 must also be within {_TOLERANCE}."
        if len(self._parts) > 1:
            self.reading += " The worst output, or piece of a joined one, counts."

    def read(self, outputs: Outputs) -> list[list[Array]]:
        """The values as they are, with their batch kept whole."""
        return [[outputs[position] for position in self.positions]]

    def tally(self, reference: Outputs, candidate: Outputs) -> Array:
        """For each part: the count, the sum, the sum of squares, the squared error, the near."""
        sums = np.zeros((len(self._parts), 5))
        for row, part in zip(sums, self._parts, strict=True):
            wanted, got = part.of(reference), part.of(candidate)
            if not part.is_real:
                row[0], row[4] = wanted.size, np.sum(wanted == got)
                continue
            finite = np.isfinite(wanted)
            values = wanted[finite].astype(np.float64)
            error = got[finite] - values
            near = np.sum(np.abs(error) < _TOLERANCE) if part.is_probability else values.size
            row[:] = values.size, values.sum(), np.square(values).sum(), (error**2).sum(), near
        return sums

    def pool(self, tallies: Sequence[Array]) -> float | None:
        shares = []
        for part, sums in zip(self._parts, np.sum(tallies, axis=0), strict=True):
            count, total, squares, error, near = sums
            if not count or (part.is_real and not squares):
                continue
            signal = _signal(total / count, squares / count, count, part.is_probability)
            shares.append(min(near / count, closeness(error / count, signal, _HALFWAY)))
        return float(min(shares)) if shares else None

    def smooth_difference(self, reference: Outputs, candidate: Outputs) -> Sequence[Array]:
        return [
            part.weight * difference(part.of(reference), part.of(candidate))
            for part in self._parts
            if part.is_real
        ]

    def smooth_gradient(
        self, reference: Outputs, random: np.random.Generator
    ) -> Mapping[int, Array]:
        seeds: dict[int, Array] = {}
        for part in self._parts:
            if part.is_real:
                values = np.atleast_1d(reference[part.position])
                if part.position not in seeds:
                    seeds[part.position] = gaussian(random, values) * np.isfinite(values)
                seeds[part.position][..., part.columns] *= part.weight
        return seeds


def _signal(mean: float, power: float, count: float, is_probability: bool) -> float:
    """The power that an error is measured against.

    An offset that all values share tells an application nothing, so it counts for at most 6 dB.
    Values that hardly vary still need no more than 30 dB beyond their power.
    """
    if is_probability:
        return max(power, _LEAST_PROBABILITY**2)
    if count < 2:
        return power
    return min(power, max(4 * (power - mean**2), power / 1000))


def _parts(evidence: Evidence, output: Output) -> list[_Part]:
    parts = []
    for columns, kind in _pieces(evidence, output):
        is_probability = kind in ("LOGISTIC", "SOFTMAX")
        examples = [np.atleast_1d(each)[..., columns] for each in output.examples]
        weight = 1.0
        if output.is_real and examples:
            values = np.concatenate([each[np.isfinite(each)] for each in examples], dtype=float)
            if values.any():
                signal = _signal(values.mean(), np.mean(values**2), values.size, is_probability)
                weight = 1 / math.sqrt(signal * _HALFWAY * values.size / len(examples))
        parts.append(_Part(output.position, columns, output.is_real, is_probability, weight))
    return parts


def _pieces(evidence: Evidence, output: Output) -> list[tuple[slice, str]]:
    """The columns that were joined into an output, each with the operator that computes it."""
    whole = [(slice(None), output.kind)]
    join = output.source
    if not join or join.kind != "CONCATENATION" or len(join.inputs) > _MOST_PIECES:
        return whole
    shapes = [evidence.graph.tensors[str(id)].free_shape for id in join.inputs]
    widths = [shape[-1] if shape else -1 for shape in shapes]
    if min(widths) < 0 or (sum(widths),) != output.shape[-1:]:
        return whole
    sources = [evidence.source(id) for id in join.inputs]
    return [
        (slice(int(end - width), int(end)), source.kind if source else "")
        for width, end, source in zip(widths, np.cumsum(widths), sources, strict=True)
    ]


def _clue(evidence: Evidence) -> str | None:
    shapes = [evidence.graph.tensors[id].shape for id in evidence.subgraph.inputs]
    outputs = evidence.outputs
    if not outputs or not all(each.is_real for each in outputs):
        return None
    if all(each.shape in shapes and math.prod(each.shape) >= 32 for each in outputs):
        return "its output has the shape of its input, as a filtered signal or a mask for one has"
    return None


TASK = Regression
