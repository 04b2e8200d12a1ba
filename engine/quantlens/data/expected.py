"""What a model says, or lets on, about the values that an input should get."""

import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from flatbuffers import number_types
from flatbuffers.table import Table

from quantlens.graph import Array, Graph, Tensor
from quantlens.numerics.ranges import LIMITS, Range, representable

# Fields by their order in the TFLite metadata schema, for which LiteRT ships no reader.
_SUBGRAPHS, _INPUTS, _PROCESS_UNITS = 3, 2, 4
_OPTIONS_TYPE, _OPTIONS, _MEAN, _STD = 0, 1, 0, 1
_NORMALIZATION = 1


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
    if scaling := _scaling_in_metadata(input, graph):
        ends = [(pixel - scaling[0]) / scaling[1] for pixel in (0, 255)]
        yield Expected(Range(float(np.min(ends)), float(np.max(ends))), "metadata", scaling)
    readers = (each for each in graph.readers(input.id) if each.kind == "QUANTIZE")
    for tensor in input, *(graph.tensors[id] for each in readers for id in each.outputs):
        if tensor.params and tensor.dtype in LIMITS:
            yield Expected(representable(tensor.encoding), "quantization")
    if input.stored_range and all(bounds.size for bounds in input.stored_range):
        lows, highs = input.stored_range
        yield Expected(Range(float(lows.min()), float(highs.max())), "stored range")


def _scaling_in_metadata(input: Tensor, graph: Graph) -> tuple[Array, Array] | None:
    stored, inputs = dict(graph.metadata).get("TFLITE_METADATA"), graph.subgraphs[0].inputs
    if stored is None or input.id not in inputs:
        return None
    content = stored.read().tobytes()
    # The model runs whatever its metadata holds, so damage there only loses a hint.
    with suppress(struct.error, TypeError, ValueError):
        root = Table(content, struct.unpack_from("<I", content)[0])
        for subgraph in _tables(root, _SUBGRAPHS, 0):
            for tensor in _tables(subgraph, _INPUTS, inputs.index(input.id)):
                for unit in _tables(tensor, _PROCESS_UNITS, *range(8)):
                    if scaling := _normalization(unit):
                        return scaling
    return None


def _offset(table: Table, field: int) -> int:
    return int(table.Offset(4 + 2 * field))


def _tables(table: Table, field: int, *places: int) -> Iterator[Table]:
    """Those of these places that a vector has."""
    offset = _offset(table, field)
    for place in places:
        if offset and place < table.VectorLen(offset):
            yield Table(table.Bytes, table.Indirect(table.Vector(offset) + 4 * place))


def _normalization(unit: Table) -> tuple[Array, Array] | None:
    if unit.GetSlot(4 + 2 * _OPTIONS_TYPE, 0, number_types.Uint8Flags) != _NORMALIZATION:
        return None
    options = Table(unit.Bytes, unit.Indirect(unit.Pos + _offset(unit, _OPTIONS)))
    offsets = _offset(options, _MEAN), _offset(options, _STD)
    if not all(offsets):
        return None
    mean, std = (options.GetVectorAsNumpy(number_types.Float32Flags, at) for at in offsets)
    return (mean, std) if np.broadcast(mean, std).size else None
