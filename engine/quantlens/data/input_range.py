"""What a model states or implies about the values that an input should get."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from quantlens.formats.metadata import normalization
from quantlens.graph import Array, Graph, Tensor
from quantlens.graph.ranges import LIMITS, Range, representable

_ONLY_MOVE_VALUES = {"RESHAPE", "SQUEEZE", "EXPAND_DIMS", "SLICE", "STRIDED_SLICE", "TRANSPOSE"}


class StatedRange(NamedTuple):
    range: Range
    source: str  # For messages.
    # The mean and the std that turn pixels of 0 to 255 into it, where the model names them.
    scaling: tuple[Array, Array] | None = None

    @property
    def is_converter_default(self) -> bool:
        return self.source == "stored range" and self.range == Range(0, 255)


def stated_ranges(input: Tensor, graph: Graph) -> list[StatedRange]:
    """The ranges that the model states, the most exact first. They can contradict each other."""
    with np.errstate(all="ignore"):
        found = list(_statements(input, graph))
    return [each for each in found if 0 < each.range.high - each.range.low < np.inf]


def holds_indices(input: Tensor, graph: Graph) -> bool:
    """Whether a float input is only ever cast to integers, as token ids are."""
    pending, seen, is_cast = [input.id], {input.id}, False
    while pending:
        for reader in graph.readers(pending.pop()):
            if reader.kind in _ONLY_MOVE_VALUES:
                pending += [id for id in reader.outputs if id not in seen]
                seen.update(reader.outputs)
            elif reader.kind == "CAST" and "int" in graph.tensors[reader.outputs[0]].dtype:
                is_cast = True
            elif reader.kind not in ("SHAPE", "EQUAL", "NOT_EQUAL"):  # As for a padding mask.
                return False
    return is_cast


def first_layer_gain(input: Tensor, graph: Graph) -> float:
    """The median norm of the filters of a convolution that reads the input, or 0 without one."""
    for reader in graph.readers(input.id):
        if reader.kind == "CONV_2D" and len(reader.inputs) > 1 and reader.inputs[1]:
            weights = graph.stored_form(reader.inputs[1])
            if weights.has_values and "float" in weights.dtype and len(weights.shape) == 4:
                squares = np.square(weights.values(), dtype=float).sum(axis=(1, 2, 3))
                return float(np.median(squares) ** 0.5) if weights.size else 0
    return 0


def _statements(input: Tensor, graph: Graph) -> Iterator[StatedRange]:
    if scaling := normalization(graph, input.id):
        ends = [(pixel - scaling[0]) / scaling[1] for pixel in (0, 255)]
        yield StatedRange(Range(float(np.min(ends)), float(np.max(ends))), "metadata", scaling)
    readers = (each for each in graph.readers(input.id) if each.kind == "QUANTIZE")
    for tensor in input, *(graph.tensors[id] for each in readers for id in each.outputs):
        if tensor.params and tensor.dtype in LIMITS:
            yield StatedRange(representable(tensor.encoding), "quantization")
    if input.stored_range and all(bounds.size for bounds in input.stored_range):
        lows, highs = input.stored_range
        yield StatedRange(Range(float(lows.min()), float(highs.max())), "stored range")
