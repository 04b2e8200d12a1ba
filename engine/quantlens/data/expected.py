"""What a model says, or lets on, about the values that an input should get."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from quantlens.formats.metadata import normalization
from quantlens.graph import Array, Graph, Tensor
from quantlens.numerics.ranges import LIMITS, Range, representable


class Expected(NamedTuple):
    range: Range
    source: str  # For messages.
    # The mean and the std that turn pixels of 0 to 255 into it, where the model names them.
    scaling: tuple[Array, Array] | None = None


def expected_of(input: Tensor, graph: Graph) -> list[Expected]:
    """The most exact first. A model can contradict itself."""
    with np.errstate(all="ignore"):
        found = list(_statements(input, graph))
    return [each for each in found if 0 < each.range.high - each.range.low < np.inf]


def first_gain(input: Tensor, graph: Graph) -> float:
    """By how much a typical filter of a convolution that reads the input multiplies; or 0."""
    for reader in graph.readers(input.id):
        if reader.kind == "CONV_2D" and len(reader.inputs) > 1 and reader.inputs[1]:
            weights = graph.stored_form(reader.inputs[1])
            if weights.has_values and "float" in weights.dtype and len(weights.shape) == 4:
                squares = np.square(weights.values(), dtype=float).sum(axis=(1, 2, 3))
                return float(np.median(squares) ** 0.5) if weights.size else 0
    return 0


def _statements(input: Tensor, graph: Graph) -> Iterator[Expected]:
    if scaling := normalization(graph, input.id):
        ends = [(pixel - scaling[0]) / scaling[1] for pixel in (0, 255)]
        yield Expected(Range(float(np.min(ends)), float(np.max(ends))), "metadata", scaling)
    readers = (each for each in graph.readers(input.id) if each.kind == "QUANTIZE")
    for tensor in input, *(graph.tensors[id] for each in readers for id in each.outputs):
        if tensor.params and tensor.dtype in LIMITS:
            yield Expected(representable(tensor.encoding), "quantization")
    if input.stored_range and all(bounds.size for bounds in input.stored_range):
        lows, highs = input.stored_range
        yield Expected(Range(float(lows.min()), float(highs.max())), "stored range")
