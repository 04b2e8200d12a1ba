"""Each rule, against finite differences on LiteRT's float kernels."""

import numpy as np
import pytest

from quantlens.calibrate.gradients import RULES
from quantlens.graph import Params, Table
from quantlens.ops.table import OPERATORS
from quantlens.runtime.model import Streaming
from support import forms, gradient_forms, operators
from support.gradients import mismatch, normal_samples, taping, visits
from support.models import Net

TOLERANCE = 0.01
NO_SLOPE = {"EQUAL", "NOT_EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL"}
NO_SLOPE |= {"ARG_MAX", "ARG_MIN", "WHERE", "SHAPE", "RANK", "QUANTIZE"}
FORMS = {
    name: build
    for name, build in (forms.FORMS | gradient_forms.FORMS).items()
    # The rounding of a sum of 5000 values would drown a small step.
    if not name.startswith("ARG_MAX") and "5000" not in name
}


def graph_of(build):
    net = Net()
    outputs = build(net)
    return net.graph(*(outputs if isinstance(outputs, list) else [outputs]))


def input_gradient(build, values):
    """That of the output's sum."""
    net, x = Net(), np.float32(values)
    input = net.input(x.shape)
    output = build(net, input)
    with taping(net.graph(output)) as tape:
        (y,) = tape.forward(0, [x])
        return visits(tape, {output: np.ones_like(y)})[input][0][1].tolist()


def test_every_operator_in_the_table_has_a_rule():
    assert OPERATORS.keys() <= RULES.keys()


@pytest.mark.parametrize("kind", sorted(operators.BUILDERS.keys() - NO_SLOPE))
def test_operator(kind):
    graph = graph_of(lambda net: operators.build(net, kind, net.input(operators.SHAPE)))
    assert mismatch(graph) < TOLERANCE


@pytest.mark.parametrize("name", FORMS)
def test_form(name):
    assert mismatch(graph_of(FORMS[name])) < TOLERANCE


@pytest.mark.parametrize("name", gradient_forms.STATEFUL)
def test_state_over_a_stream(name):
    graph = graph_of(gradient_forms.STATEFUL[name])
    assert mismatch(graph, normal_samples(graph, 3), Streaming(True, True, {0: {}})) < TOLERANCE


def test_a_wrong_rule_is_noticed(monkeypatch):
    right = RULES["TANH"]
    monkeypatch.setitem(RULES, "TANH", lambda call, slot: 1.05 * right(call, slot))
    assert mismatch(graph_of(lambda net: net.add("TANH", [net.input((9, 9))]))) > TOLERANCE


def test_quantizing_and_casting_pass_the_gradient_straight_through():
    def build(net, x):
        stored = net.tensor((2,), dtype="int8", params=Params.of(0.1, 3))
        net.operator("QUANTIZE", [x], [stored])
        narrow = net.add("CAST", [net.add("DEQUANTIZE", [stored], version=2)], dtype="float16")
        return net.times(net.add("CAST", [narrow]), 3)

    assert input_gradient(build, [0.26, -1]) == [3, 3]


@pytest.mark.parametrize("kind", ["FLOOR", "CEIL", "ROUND", "SIGN", "ZEROS_LIKE"])
def test_steps_pass_nothing(kind):
    gradient = input_gradient(lambda net, x: net.add("ADD", [x, net.add(kind, [x])]), [0.3, -2.2])
    assert gradient == [1, 1]


def test_a_pole_passes_nothing():
    assert input_gradient(lambda net, x: net.add("SQRT", [x]), [0, 4]) == [0, 0.25]


def test_ties_do_not_multiply_a_gradient():
    def largest(net, x):
        return net.add("REDUCE_MAX", [x, net.indices([0])], (), Table("ReducerOptions", {}))

    assert input_gradient(largest, [2, 1, 2]) == [0.5, 0, 0.5]
    pooled = input_gradient(lambda net, x: net.pool(x, "MAX_POOL_2D"), np.ones((1, 2, 2, 1)))
    assert np.ravel(pooled).tolist() == [1, 0, 0, 0]
