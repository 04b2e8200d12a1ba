"""Embedding: a vector whose direction is compared with those of other samples."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from quantlens.blocks import find_blocks
from quantlens.data.token_inputs import token_inputs
from quantlens.graph import Array
from quantlens.metrics.drawing import Drawing, Given
from quantlens.metrics.drawing.neighbours import draw_neighbours
from quantlens.metrics.tasks.base import Outputs, Task, Unreadable, closeness, gaussian
from quantlens.metrics.tasks.evidence import Evidence, Output

_HALFWAY = 0.38  # The agreement is 95 at a cosine of 0.99, if unrelated samples are orthogonal.
_LEAST_SPREAD = 0.1  # The examples may be near-duplicates, which say nothing about the spread.
_PICKERS = ("SLICE", "STRIDED_SLICE", "GATHER")
_POOLS = ("MEAN", "AVERAGE_POOL_2D", "REDUCE_MAX")


class Embedding(Task):
    name = "embedding"
    slack = 0.0  # Its users expect a cosine of 0.99.
    measure = "closeness of the vectors' directions"
    ignores_padding = True

    def __init__(self, evidence: Evidence) -> None:
        vectors = [each for each in evidence.outputs if each.is_real and each.sides]
        if not vectors:
            raise Unreadable("no output holds a vector")
        clues = [(each, _clue(evidence, each)) for each in vectors]
        output, self.clue = next((pair for pair in clues if pair[1]), clues[0])
        super().__init__(evidence, [output])
        self._width = output.sides[-1]
        rows = output.rows(self._width)
        units = _units(rows[rows.any(-1)])
        # Where all vectors point much the same way, a small turn already changes the neighbours.
        spread = float(units.var(axis=0, ddof=1).sum()) if len(units) > 1 else 1.0
        self._spread = min(max(spread, _LEAST_SPREAD), 1.0)
        self.reading = (
            f"The direction of {output.describe()} is compared with the float model's, against "
            "how far different samples lie apart."
        )

    def read(self, outputs: Outputs) -> list[Array]:
        """Vectors of length 1."""
        return list(_units(self._rows(outputs)))

    def draw(self, reference: Outputs, candidate: Outputs, given: Given) -> Drawing:
        return draw_neighbours(reference, candidate, self._direction, given)

    def tally(self, reference: Outputs, candidate: Outputs) -> tuple[float, int, int]:
        wanted, got = _units(self._rows(reference)), _units(self._rows(candidate))
        errors = np.square(got - wanted).sum(-1)[np.abs(wanted).sum(-1) > 0]
        earned = sum(closeness(error, self._spread, _HALFWAY) for error in errors.tolist())
        return earned, len(errors), len(errors)

    def smooth_difference(self, reference: Outputs, candidate: Outputs) -> Sequence[Array]:
        rows = self._rows(reference)
        return [self._weights(rows) * (_units(self._rows(candidate)) - _units(rows))]

    def smooth_gradient(
        self, reference: Outputs, random: np.random.Generator
    ) -> Mapping[int, Array]:
        rows = self._rows(reference)
        units, vector = _units(rows), gaussian(random, rows)
        across = vector - units * (units * vector).sum(-1, keepdims=True)
        return {self.positions[0]: self._weights(rows) * across / _lengths(rows)}

    def _direction(self, outputs: Outputs) -> Array:
        """One for the whole sample, where it has a vector for each token or patch."""
        return _units(_units(self._rows(outputs)).mean(0))

    def _rows(self, outputs: Outputs) -> Array:
        return outputs[self.positions[0]].reshape(-1, self._width)

    def _weights(self, rows: Array) -> Array:
        has_direction = rows.any(-1, keepdims=True)
        return np.asarray(has_direction / math.sqrt(self._spread * _HALFWAY * len(rows)))


def _lengths(rows: Array) -> Array:
    return np.asarray(np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-12))


def _units(rows: Array) -> Array:
    return np.asarray(rows / _lengths(rows))


def _clue(evidence: Evidence, output: Output) -> str | None:
    where, width = output.describe(), output.sides[-1]
    if output.kind == "L2_NORMALIZATION" and width >= 8:
        return f"{where} comes from L2_NORMALIZATION"
    tokens = token_inputs(evidence.graph, evidence.subgraph)
    if tokens and len(output.shape) == 3 and width >= 32 and width == tokens.width:
        return f"{where} has a vector for each token"
    if width >= 64 and _comes_from_norm(evidence, output):
        return f"{where} holds features from a transformer's last norm"
    if len(output.sides) > 1 or width < 32 or output.kind in ("LOGISTIC", "SOFTMAX"):
        return None
    rows = output.rows(width)
    if len(rows) and np.allclose(_lengths(rows), 1, atol=0.01):
        return f"{where} is a vector of length 1"
    if width < 64 or any(each.sides[-1:] != (width,) for each in evidence.outputs):
        return None
    if output.kind in _POOLS:
        return f"{where} is a wide vector of pooled features"
    inputs = [evidence.graph.tensors[id] for id in evidence.subgraph.inputs]
    takes_tokens = any("int" in each.dtype and not each.is_quantized for each in inputs)
    is_centred = not len(rows) or abs(rows.mean()) < 0.25 * rows.std()
    if (evidence.image or takes_tokens) and width % 64 == 0 and width <= 4096 and is_centred:
        return f"{where} sums up {'an image' if evidence.image else 'a text'} in one wide vector"
    return None


def _comes_from_norm(evidence: Evidence, output: Output) -> bool:
    """Or is a part of what does, as a class token is."""
    writer = output.source
    while writer and writer.kind in _PICKERS:
        writer = evidence.source(writer.inputs[0])
    block = find_blocks(evidence.graph).innermost.get(writer.id) if writer else None
    return block is not None and block.kind in ("layer_norm", "rms_norm")


TASK = Embedding
