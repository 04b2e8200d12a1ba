"""Each way in which two models can compute differently is a change in their diff."""

from dataclasses import replace

import numpy as np
import pytest

from quantlens.explain import diff_models
from quantlens.formats import read_model, write_model
from quantlens.graph import Attachment, ComputedConstant, Operator, Signature, Table
from quantlens.workspace import Workspace
from quantlens_resources import EXAMPLE_DATA, EXAMPLE_MODEL
from support.models import Net
from support.quantizing import recipe_of


def _bytes(content):
    return ComputedConstant.holding(np.frombuffer(content, np.uint8))


@pytest.fixture
def model():
    net = Net()
    x = net.input((1, 8), "x")
    left, right = net.dense(x, 8, "left"), net.dense(x, 8, "right")
    gap = net.add("SUB", [left, right], options=Table("SubOptions", {}), name="gap")
    graph = net.graph(gap, right)
    state = replace(graph.tensors[x], id="0:state", name="state", is_variable=True)
    writers = [
        Operator(f"0#{name}", "CUSTOM", (state.id, x), (), custom_name=name) for name in "AB"
    ]
    (main,) = graph.subgraphs
    return graph.with_subgraphs([main.rewritten([*main.operators, *writers], [state])])


def _subgraph(graph, **changes):
    return graph.with_subgraphs([replace(graph.subgraphs[0], **changes)])


def _operator(graph, at, **changes):
    operators = list(graph.subgraphs[0].operators)
    operators[at] = replace(operators[at], **changes)
    return _subgraph(graph, operators=tuple(operators))


def _tensor(graph, name, **changes):
    (id,) = graph.names[name]
    return _subgraph(graph, tensors={**graph.tensors, id: replace(graph.tensors[id], **changes)})


def _operators(graph):
    return graph.subgraphs[0].operators


EDITS = {
    "fusedActivationFunction: NONE → RELU": lambda g: _operator(
        g, 2, options=Table("SubOptions", {"fusedActivationFunction": 1})
    ),
    "potScaleInt16: true → false": lambda g: _operator(
        g, 2, options=Table("SubOptions", {"potScaleInt16": False})
    ),
    "version: 1 → 2": lambda g: _operator(g, 2, version=2),
    "custom options: none → 2 bytes": lambda g: _operator(g, 3, custom_options=_bytes(b"ab")),
    "input 0: left": lambda g: _operator(g, 2, inputs=_operators(g)[2].inputs[::-1]),
    "input 2: left/b": lambda g: _operator(g, 0, inputs=_operators(g)[0].inputs[:2]),
    "output 0: gap": lambda g: _subgraph(g, outputs=g.subgraphs[0].outputs[::-1]),
    "order: A #3, then B #4": lambda g: _subgraph(
        g, operators=(*_operators(g)[:3], *_operators(g)[:2:-1])
    ),
    "shape: 1×8 → ?×8": lambda g: _tensor(g, "x", shape_signature=(-1, 8)),
    "variable: false → true": lambda g: _tensor(g, "left", is_variable=True),
    "Other values": lambda g: _tensor(g, "left/b", data=_bytes(bytes(32))),
    "signature other": lambda g: replace(g, signatures=(Signature("other", 0, {"x": 0}, {}),)),
    "metadata TFLITE_METADATA": lambda g: replace(g, metadata=(("TFLITE_METADATA", _bytes(b"a")),)),
    "attached file labels": lambda g: replace(
        g, attachments=(Attachment("labels", b"cat", (2020, 1, 1, 0, 0, 0)),)
    ),
}


@pytest.mark.parametrize("expected", EDITS)
def test_the_difference_is_named(model, expected, tmp_path):
    write_model(model, tmp_path / "a")
    write_model(EDITS[expected](model), tmp_path / "b")
    first, second = read_model(tmp_path / "a"), read_model(tmp_path / "b")
    found = diff_models(first, second)
    told = [change.cause for change in found] + list(map(str, found.model))
    told += [str(each) for operator in found.operators for each in operator.differences]
    assert any(expected in each for each in told), told
    assert found.to_json()["changes"] and found.headline != "No changes"
    assert diff_models(second, read_model(tmp_path / "b")).headline == "No changes"


@pytest.mark.parametrize("mode", ["int8", "dynamic", "float16"])
def test_a_plan_equals_its_export_and_has_its_size(mode, tmp_path):
    workspace = Workspace(EXAMPLE_MODEL, EXAMPLE_DATA)
    snapshot = workspace.snapshot(recipe_of(mode=mode))
    path = workspace.export(snapshot, tmp_path / "out.tflite", check=False).path
    assert diff_models(read_model(path), snapshot.result).headline == "No changes"
    assert snapshot.summary.estimated_bytes == path.stat().st_size
