"""What a model's TFLite metadata says about its inputs and outputs.

LiteRT ships no reader for this schema, so the few fields that are needed are read by position.
A model runs whatever its metadata holds, so damaged metadata counts as none.
"""

from contextlib import suppress

import numpy as np
from flatbuffers.table import Table

from quantlens.formats import fields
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


def normalization(graph: Graph, input_tensor_id: TensorId) -> tuple[Array, Array] | None:
    """The mean and the std with which an application turns raw pixels into this input.

    Each has one value, or one for each channel. They are as the file has them, so a std may be 0.
    """
    with suppress(*fields.ABSENT_OR_DAMAGED):
        tensor = _tensor(graph, _SUBGRAPH_INPUTS, input_tensor_id)
        for unit in fields.tables(tensor, _TENSOR_PROCESS_UNITS):
            if fields.byte(unit, _UNIT_OPTIONS_TYPE) != _NORMALIZATION_OPTIONS:
                continue
            options = fields.child(unit, _UNIT_OPTIONS)
            mean, std = fields.floats(options, _OPTIONS_MEAN), fields.floats(options, _OPTIONS_STD)
            if np.broadcast(mean, std).size:
                return mean, std
    return None


def audio_properties(graph: Graph, input_tensor_id: TensorId) -> tuple[int, int] | None:
    """The sample rate and the number of channels of an audio input. One that is not given is 0."""
    with suppress(*fields.ABSENT_OR_DAMAGED):
        content = fields.child(_tensor(graph, _SUBGRAPH_INPUTS, input_tensor_id), _TENSOR_CONTENT)
        if fields.byte(content, _CONTENT_PROPERTIES_TYPE) == _AUDIO_PROPERTIES:
            audio = fields.child(content, _CONTENT_PROPERTIES)
            return fields.uint(audio, _AUDIO_SAMPLE_RATE), fields.uint(audio, _AUDIO_CHANNELS)
    return None


def class_names(graph: Graph, output_tensor_id: TensorId) -> list[str] | None:
    """The lines of the label file that the model carries for this output, one for each class.

    A class is a place in the output or, as in a detector's list of classes, a value in it.
    Where there is one file for each language, this is the first, as in the Task Library.
    """
    attached = {each.name: each.content for each in graph.attachments or ()}
    with suppress(*fields.ABSENT_OR_DAMAGED):
        for file in fields.tables(
            _tensor(graph, _SUBGRAPH_OUTPUTS, output_tensor_id), _TENSOR_FILES
        ):
            name = fields.string(file, _FILE_NAME)
            if fields.byte(file, _FILE_TYPE) in _LABEL_FILES and name in attached:
                return attached[name].decode("utf-8-sig").rstrip().splitlines()
    return None


def _tensor(graph: Graph, side: int, id: TensorId) -> Table:
    """The metadata of an input or an output of the first subgraph."""
    first = graph.subgraphs[0]
    position = (first.inputs if side == _SUBGRAPH_INPUTS else first.outputs).index(id)
    if (stored := dict(graph.metadata).get("TFLITE_METADATA")) is None:
        raise KeyError("TFLITE_METADATA")
    model = fields.root(stored.read().tobytes())
    return fields.element(fields.element(model, _MODEL_SUBGRAPHS, 0), side, position)
