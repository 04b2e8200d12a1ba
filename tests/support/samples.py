"""Models that have only inputs, and what data gives them."""

import numpy as np

from quantlens.data import bind, load_data
from quantlens.graph import Graph, Signature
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


def bound(source, graph, **settings):
    return bind(load_data(source), graph, Settings().changed(settings))


def values_of(samples, position=0):
    return np.concatenate([each.inputs[position] for each in samples])


def labels_of(samples):
    return [None if each.labels is None else each.labels.item() for each in samples]
