"""What a model's TFLite metadata says about its inputs and outputs.

LiteRT ships no reader for this schema, so the few fields that are needed are read by position.
A model runs whatever its metadata holds, so damaged metadata counts as none.
"""

import struct
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
from flatbuffers import number_types
from flatbuffers.table import Table

from quantlens.graph import Array, Graph, TensorId

# The position of each field in its table, in metadata_schema.fbs.
_MODEL_SUBGRAPHS = 3
_SUBGRAPH_INPUTS, _SUBGRAPH_OUTPUTS = 2, 3
_TENSOR_PROCESS_UNITS, _TENSOR_FILES = 4, 6
_UNIT_OPTIONS_TYPE, _UNIT_OPTIONS = 0, 1
_OPTIONS_MEAN, _OPTIONS_STD = 0, 1
_FILE_NAME, _FILE_TYPE = 0, 2

_NORMALIZATION_OPTIONS = 1  # Of the union ProcessUnitOptions.
_TENSOR_AXIS_LABELS = 2  # Of the enum AssociatedFileType.

_DAMAGE = (struct.error, TypeError, ValueError)


def normalization(graph: Graph, input_tensor_id: TensorId) -> tuple[Array, Array] | None:
    """The mean and the std with which an application turns raw pixels into this input.

    Each has one value, or one for each channel. They are as the file has them, so a std may be 0.
    """
    inputs = graph.subgraphs[0].inputs
    if input_tensor_id not in inputs:
        return None
    with suppress(*_DAMAGE):
        position = inputs.index(input_tensor_id)
        for unit in _tensor_field(graph, _SUBGRAPH_INPUTS, position, _TENSOR_PROCESS_UNITS):
            if _byte(unit, _UNIT_OPTIONS_TYPE) != _NORMALIZATION_OPTIONS:
                continue
            options = Table(unit.Bytes, unit.Indirect(unit.Pos + _offset(unit, _UNIT_OPTIONS)))
            mean, std = _floats(options, _OPTIONS_MEAN), _floats(options, _OPTIONS_STD)
            if np.broadcast(mean, std).size:
                return mean, std
    return None


def class_names(graph: Graph, output_tensor_id: TensorId) -> list[str] | None:
    """The lines of the label file that the model carries for this output, in the output's order.

    Where there is one file for each language, this is the first, as in the Task Library.
    """
    outputs = graph.subgraphs[0].outputs
    if output_tensor_id not in outputs:
        return None
    attached = {each.name: each.content for each in graph.attachments or ()}
    with suppress(*_DAMAGE):
        position = outputs.index(output_tensor_id)
        for file in _tensor_field(graph, _SUBGRAPH_OUTPUTS, position, _TENSOR_FILES):
            name = file.String(file.Pos + _offset(file, _FILE_NAME)).decode()
            if _byte(file, _FILE_TYPE) == _TENSOR_AXIS_LABELS and name in attached:
                return attached[name].decode("utf-8-sig").rstrip().splitlines()
    return None


def _tensor_field(graph: Graph, side: int, position: int, field: int) -> Iterator[Table]:
    """The tables in one field of the metadata of the first subgraph's input or output."""
    stored = dict(graph.metadata).get("TFLITE_METADATA")
    if stored is None:
        return
    content = stored.read().tobytes()
    model = Table(content, struct.unpack_from("<I", content)[0])
    subgraph = _element(model, _MODEL_SUBGRAPHS, 0)
    tensor = _element(subgraph, side, position) if subgraph else None
    index = 0
    while tensor and (table := _element(tensor, field, index)):
        yield table
        index += 1


def _offset(table: Table, field: int) -> int:
    """Where a field is in its table, or 0 if it is absent."""
    return int(table.Offset(4 + 2 * field))


def _element(table: Table, field: int, index: int) -> Table | None:
    offset = _offset(table, field)
    if not offset or index >= table.VectorLen(offset):
        return None
    return Table(table.Bytes, table.Indirect(table.Vector(offset) + 4 * index))


def _byte(table: Table, field: int) -> int:
    return int(table.GetSlot(4 + 2 * field, 0, number_types.Uint8Flags))


def _floats(table: Table, field: int) -> Array:
    if not (offset := _offset(table, field)):
        return np.empty(0, np.float32)
    return np.asarray(table.GetVectorAsNumpy(number_types.Float32Flags, offset))
