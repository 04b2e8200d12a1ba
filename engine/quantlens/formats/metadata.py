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
_TENSOR_CONTENT, _TENSOR_PROCESS_UNITS, _TENSOR_FILES = 3, 4, 6
_CONTENT_PROPERTIES_TYPE, _CONTENT_PROPERTIES = 0, 1
_AUDIO_SAMPLE_RATE, _AUDIO_CHANNELS = 0, 1
_UNIT_OPTIONS_TYPE, _UNIT_OPTIONS = 0, 1
_OPTIONS_MEAN, _OPTIONS_STD = 0, 1
_FILE_NAME, _FILE_TYPE = 0, 2

_NORMALIZATION_OPTIONS = 1  # Of the union ProcessUnitOptions.
_AUDIO_PROPERTIES = 4  # Of the union ContentProperties.
_LABEL_FILES = (2, 3)  # TENSOR_AXIS_LABELS and TENSOR_VALUE_LABELS, of AssociatedFileType.

_ABSENT_OR_DAMAGED = (struct.error, TypeError, ValueError, LookupError)


def normalization(graph: Graph, input_tensor_id: TensorId) -> tuple[Array, Array] | None:
    """The mean and the std with which an application turns raw pixels into this input.

    Each has one value, or one for each channel. They are as the file has them, so a std may be 0.
    """
    with suppress(*_ABSENT_OR_DAMAGED):
        tensor = _tensor(graph, _SUBGRAPH_INPUTS, input_tensor_id)
        for unit in _tables(tensor, _TENSOR_PROCESS_UNITS):
            if _byte(unit, _UNIT_OPTIONS_TYPE) != _NORMALIZATION_OPTIONS:
                continue
            options = _child(unit, _UNIT_OPTIONS)
            mean, std = _floats(options, _OPTIONS_MEAN), _floats(options, _OPTIONS_STD)
            if np.broadcast(mean, std).size:
                return mean, std
    return None


def audio_properties(graph: Graph, input_tensor_id: TensorId) -> tuple[int, int] | None:
    """The sample rate and the number of channels of an audio input. One that is not given is 0."""
    with suppress(*_ABSENT_OR_DAMAGED):
        content = _child(_tensor(graph, _SUBGRAPH_INPUTS, input_tensor_id), _TENSOR_CONTENT)
        if _byte(content, _CONTENT_PROPERTIES_TYPE) == _AUDIO_PROPERTIES:
            audio = _child(content, _CONTENT_PROPERTIES)
            return _uint(audio, _AUDIO_SAMPLE_RATE), _uint(audio, _AUDIO_CHANNELS)
    return None


def class_names(graph: Graph, output_tensor_id: TensorId) -> list[str] | None:
    """The lines of the label file that the model carries for this output, one for each class.

    A class is a place in the output or, as in a detector's list of classes, a value in it.
    Where there is one file for each language, this is the first, as in the Task Library.
    """
    attached = {each.name: each.content for each in graph.attachments or ()}
    with suppress(*_ABSENT_OR_DAMAGED):
        for file in _tables(_tensor(graph, _SUBGRAPH_OUTPUTS, output_tensor_id), _TENSOR_FILES):
            name = file.String(file.Pos + _offset(file, _FILE_NAME)).decode()
            if _byte(file, _FILE_TYPE) in _LABEL_FILES and name in attached:
                return attached[name].decode("utf-8-sig").rstrip().splitlines()
    return None


def _tensor(graph: Graph, side: int, id: TensorId) -> Table:
    """The metadata of an input or an output of the first subgraph."""
    first = graph.subgraphs[0]
    position = (first.inputs if side == _SUBGRAPH_INPUTS else first.outputs).index(id)
    if (stored := dict(graph.metadata).get("TFLITE_METADATA")) is None:
        raise KeyError("TFLITE_METADATA")
    content = stored.read().tobytes()
    model = Table(content, struct.unpack_from("<I", content)[0])
    return _element(_element(model, _MODEL_SUBGRAPHS, 0), side, position)


def _offset(table: Table, field: int) -> int:
    """Where a field is in its table, or 0 if it is absent."""
    return int(table.Offset(4 + 2 * field))


def _child(table: Table, field: int) -> Table:
    if not (offset := _offset(table, field)):
        raise KeyError(field)
    return Table(table.Bytes, table.Indirect(table.Pos + offset))


def _length(table: Table, field: int) -> int:
    offset = _offset(table, field)
    return int(table.VectorLen(offset)) if offset else 0


def _element(table: Table, field: int, index: int) -> Table:
    if index >= _length(table, field):
        raise IndexError(index)
    return Table(table.Bytes, table.Indirect(table.Vector(_offset(table, field)) + 4 * index))


def _tables(table: Table, field: int) -> Iterator[Table]:
    return (_element(table, field, index) for index in range(_length(table, field)))


def _uint(table: Table, field: int) -> int:
    return int(table.GetSlot(4 + 2 * field, 0, number_types.Uint32Flags))


def _byte(table: Table, field: int) -> int:
    return int(table.GetSlot(4 + 2 * field, 0, number_types.Uint8Flags))


def _floats(table: Table, field: int) -> Array:
    if not (offset := _offset(table, field)):
        return np.empty(0, np.float32)
    return np.asarray(table.GetVectorAsNumpy(number_types.Float32Flags, offset))
