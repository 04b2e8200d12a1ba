"""Models that have only inputs, and what data gives them."""

from dataclasses import replace

import numpy as np
from flatbuffers import Builder

from quantlens.data import bind, load_data
from quantlens.graph import ComputedConstant, Graph, Signature
from quantlens.recipe import Settings
from support.models import Net


def model(**inputs):
    """Each input is a shape, or a shape and a type; its tensor has a converter's long name."""
    net = Net()
    for name, each in inputs.items():
        shape, dtype = each if isinstance(each[-1], str) else (each, "float32")
        net.input(shape, f"serving_default_{name}:0", dtype)
    positions = {name: position for position, name in enumerate(inputs)}
    return Graph((net.subgraph(),), (Signature("serving_default", 0, positions, {}),))


def metadata(mean=(0,), std=(1,), label_file="labels.txt", audio=None):
    """ModelMetadata for the first input and output. `audio` is a sample rate and the channels."""
    builder = Builder()

    def table(offsets, small=()):
        builder.StartObject(7)
        for field, value in small:
            builder.PrependUint8Slot(field, value, 0)
        for field, offset in offsets.items():
            builder.PrependUOffsetTRelativeSlot(field, offset, 0)
        return builder.EndObject()

    def vector(element):
        builder.StartVector(4, 1, 4)
        builder.PrependUOffsetTRelative(element)
        return builder.EndVector()

    options = table(dict(enumerate(builder.CreateNumpyVector(np.float32(v)) for v in (mean, std))))
    fields = {4: vector(table({1: options}, [(0, 1)]))}
    if audio:
        builder.StartObject(2)
        for field, value in enumerate(audio):
            builder.PrependUint32Slot(field, value, 0)
        fields[3] = table({1: builder.EndObject()}, [(0, 4)])
    input = table(fields)
    output = table({6: vector(table({0: builder.CreateString(label_file)}, [(2, 2)]))})
    builder.Finish(table({3: vector(table({2: vector(input), 3: vector(output)}))}), b"M001")
    return np.frombuffer(builder.Output(), np.uint8)


def described(content, graph):
    return replace(graph, metadata=(("TFLITE_METADATA", ComputedConstant.holding(content)),))


def bound(source, graph, **settings):
    return bind(load_data(source), graph, Settings().changed(settings))


def values_of(samples, position=0):
    return np.concatenate([each.inputs[position] for each in samples])


def labels_of(samples):
    return [None if each.labels is None else each.labels.item() for each in samples]
