"""The forecast of what XNNPACK takes, held against what it does take."""

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from quantlens.cost.delegation import delegation
from quantlens.formats import read_model, write_model
from quantlens.graph import Table
from quantlens.ops import OPERATORS
from quantlens.workspace import Workspace
from support.forms import FORMS
from support.models import Net
from support.operators import BUILDERS, SHAPE, build
from support.quantizing import recipe_of
from support.shared import CASES, CORPUS, needs_shared

UNMEASURED = {"default_range": [-8, 7], "min_elements": 0, "effort": "fast"}
FOR_VARIABLES = ("VAR_HANDLE", "ASSIGN_VARIABLE")
MODES = [{"mode": mode} for mode in ("float", "int8", "uint8", "int16x8")]
WEIGHT_MODES = [
    *({"mode": mode} for mode in ("dynamic", "weight_only", "float16")),
    *({"mode": mode, "weight_bits": 4} for mode in ("int8", "dynamic", "weight_only")),
    {"mode": "dynamic", "weight_bits": 4, "block_size": 32},
]


def really_delegated(path, graph):
    """How many partitions there are, and the operators between their inputs and outputs."""
    interpreter = Interpreter(str(path), num_threads=1)
    interpreter.allocate_tensors()
    partitions = [op for op in interpreter._get_ops_details() if op["op_name"] == "DELEGATE"]
    taken = set()
    for partition in partitions:
        given, pending = ({f"0:{at}" for at in partition[side]} for side in ("inputs", "outputs"))
        while pending:
            writer = graph.writers.get(pending.pop())
            if writer and writer.id not in taken:
                taken.add(writer.id)
                pending |= set(writer.inputs) - given
    return len(partitions), taken


def assert_forecast_holds(path, about=None):
    graph = read_model(path)
    forecast, (partitions, taken) = delegation(graph), really_delegated(path, graph)
    for operator in graph.subgraphs[0].operators:
        # A partition does not show what leads only to a variable, or to nothing.
        kinds = {each.kind for id in operator.outputs for each in graph.around(id)}
        if any(map(graph.uses, operator.outputs)) and kinds.isdisjoint(FOR_VARIABLES):
            is_taken = operator.id not in forecast.declined
            assert is_taken == (operator.id in taken), (operator.label, about)
    assert forecast.partitions == partitions, about


def assert_holds_for_exports(source, variants, folder):
    workspace = Workspace(source)
    for at, settings in enumerate(variants):
        snapshot = workspace.snapshot(recipe_of(**UNMEASURED, **settings))
        write_model(snapshot.result, folder / f"{at}.tflite")
        assert_forecast_holds(folder / f"{at}.tflite", settings)


@pytest.mark.parametrize("kind", BUILDERS)
def test_each_operator_in_each_mode(kind, tmp_path):
    net = Net()
    source = net.save(tmp_path / "model.tflite", *build(net, kind, net.input(SHAPE, "x")))
    is_layer = OPERATORS[kind].weights or OPERATORS[kind].table
    assert_holds_for_exports(source, MODES + WEIGHT_MODES if is_layer else MODES, tmp_path)


@pytest.mark.parametrize("name", FORMS)
def test_unusual_forms(name, tmp_path):
    net = Net()
    source = net.save(tmp_path / "model.tflite", *np.atleast_1d(FORMS[name](net)).tolist())
    assert_holds_for_exports(source, MODES[:2], tmp_path)


@needs_shared
@pytest.mark.parametrize(
    "source", [*sorted(CORPUS.glob("*/**/*.tflite")), *sorted(CASES.glob("*.tflite"))], ids=str
)
def test_real_models(source, tmp_path):
    assert_forecast_holds(source)
    if source.stat().st_size < 500_000:
        assert_holds_for_exports(source, MODES[1:2], tmp_path)


def test_a_cut_says_why_and_what_would_mend_it(tmp_path):
    net = Net()
    scores = net.softmax(net.dense(net.input((1, 8), "x"), 4))
    sharp = net.add("SOFTMAX", [net.dense(scores, 4)], options=Table("SoftmaxOptions", {"beta": 2}))
    workspace = Workspace(net.save(tmp_path / "model.tflite", sharp))
    assert [each.message(str) for each in delegation(workspace.source).declined.values()] == [
        "XNNPACK leaves SOFTMAX #3 to the builtin kernels: it takes only a beta of 1."
    ]

    def forecast(*rules):
        return delegation(workspace.snapshot(recipe_of(rules, **UNMEASURED)).result)

    cut = forecast().declined["0#1"]
    assert "no int8 kernel" in cut.message(str) and "mode=float" in cut.remedy(str)
    mended = forecast({"tensor": scores, "mode": "float"})
    assert "0#1" not in mended.declined and mended.partitions == forecast().partitions - 1
