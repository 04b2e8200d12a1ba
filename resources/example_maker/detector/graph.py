"""The detector as a model, with the names of its classes in its metadata."""

from dataclasses import replace

import flatbuffers
import numpy as np
from ai_edge_litert.schema_py_generated import ActivationFunctionType, Padding

from example_maker.detector.network import COLUMNS, GRID, LAYERS, PIXEL_GAIN
from example_maker.detector.scenes import CLASSES, SIDE
from example_maker.network import Weights
from quantlens.graph import Attachment, Graph, Table, Tensor
from quantlens.graph.builder import Builder

_LABEL_FILE = "labels.txt"
_TENSOR_VALUE_LABELS = 3


def build_graph(weights: Weights) -> Graph:
    model, side = Builder(), SIDE
    values = model.input((1, SIDE, SIDE, 3), "image")
    for name, (_, stride, channels) in LAYERS.items():
        gain = PIXEL_GAIN if values in model.inputs else 1  # The model takes raw pixels.
        kernel = model.constant(weights[f"{name}/kernel"] * gain, f"{name}/kernel")
        bias = model.constant(weights[f"{name}/bias"], f"{name}/bias")
        fields = {"padding": Padding.SAME, "strideH": stride, "strideW": stride}
        if name != "head":
            fields["fusedActivationFunction"] = ActivationFunctionType.RELU
        side //= stride
        shape, options = (1, side, side, channels), Table("Conv2DOptions", fields)
        values = model.add("CONV_2D", [values, kernel, bias], shape, options, name)
    rows = (1, GRID * GRID, COLUMNS)
    listed = [values, model.indices(rows, "detections/shape")]
    graph = model.graph(model.add("RESHAPE", listed, rows, name="detections"))
    metadata = Tensor.constant("", "", np.frombuffer(_metadata(), np.uint8)).data
    labels = Attachment(_LABEL_FILE, "\n".join(CLASSES).encode(), (1980, 1, 1, 0, 0, 0))
    return replace(graph, metadata=(("TFLITE_METADATA", metadata),), attachments=(labels,))


def _metadata() -> bytes:
    """It gives the output a label file. The fields' positions are those of metadata_schema.fbs."""
    builder = flatbuffers.Builder()

    def table(lists: dict[int, int]) -> int:
        """Each of these fields is a list of one table."""
        vectors = {}
        for field, child in lists.items():
            builder.StartVector(4, 1, 4)
            builder.PrependUOffsetTRelative(child)
            vectors[field] = builder.EndVector()
        builder.StartObject(max(lists, default=0) + 1)
        for field, vector in vectors.items():
            builder.PrependUOffsetTRelativeSlot(field, vector, 0)
        return int(builder.EndObject())

    name = builder.CreateString(_LABEL_FILE)
    builder.StartObject(3)
    builder.PrependUOffsetTRelativeSlot(0, name, 0)
    builder.PrependInt8Slot(2, _TENSOR_VALUE_LABELS, 0)
    output = table({6: builder.EndObject()})
    subgraph = table({2: table({}), 3: output})
    builder.Finish(table({3: subgraph}), b"M001")
    return bytes(builder.Output())
