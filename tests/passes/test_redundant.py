"""Chains of reshapes, and operators that the outputs do not need."""

import numpy as np
import pytest

from quantlens.graph import Table
from support.cleaning import Untidy, cleaned
from support.lstm import kinds, prepare, refusals
from support.models import RELU


@pytest.fixture
def net():
    return Untidy()


@pytest.fixture
def x(net):
    return net.input((1, 4, 4, 2), "x")


@pytest.mark.parametrize("batch", [1, -1])
def test_a_chain_becomes_one_reshape(tmp_path, net, batch):
    y = net.reshape(net.reshape(net.input((batch, 4, 6)), (batch, 24)), (batch, 1, 3, 8))
    y = net.transpose(y, (0, 2, 1, 3))
    y = net.add("EXPAND_DIMS", [y, net.indices(1)], (batch, 1, 3, 1, 8))
    assert kinds(cleaned(tmp_path, net, y)) == ["RESHAPE"]


def test_a_chain_keeps_a_link_that_is_an_output(tmp_path, net, x):
    flat = net.reshape(x, (1, 32))
    assert kinds(cleaned(tmp_path, net, flat, net.reshape(flat, (4, 8)))) == ["RESHAPE"] * 2


def _strided(net, x, stride):
    bounds = map(net.indices, ([0] * 4, [0] * 4, [1, stride, 1, 1]))
    options = Table("StridedSliceOptions", {"beginMask": 15, "endMask": 15})
    return net.add("STRIDED_SLICE", [x, *bounds], options=options)


WITHOUT_EFFECT = {
    "there and back": lambda net, x: net.reshape(net.reshape(x, (32,)), net.shape(x)),
    "transpose": lambda net, x: net.transpose(x, (0, 1, 2, 3)),
    "pad": lambda net, x: net.pad(x, [(0, 0)] * 4),
    "times 1": lambda net, x: net.times(x, [1, 1]),
    "minus 0": lambda net, x: net.arithmetic("SUB", x, 0),
    "concatenation": lambda net, x: net.concat([x]),
    "slice": lambda net, x: _strided(net, x, 1),
    "resize": lambda net, x: net.add("RESIZE_BILINEAR", [x, net.indices([4, 4])]),
}


@pytest.mark.parametrize("is_last", [True, False])
@pytest.mark.parametrize("form", WITHOUT_EFFECT)
def test_an_operator_without_effect_goes(tmp_path, net, x, form, is_last):
    y = net.add("TANH", [x]) if is_last else x
    y = WITHOUT_EFFECT[form](net, WITHOUT_EFFECT[form](net, y))
    assert kinds(cleaned(tmp_path, net, y if is_last else net.add("TANH", [y]))) == ["TANH"]


@pytest.mark.parametrize(
    "form",
    [
        lambda net, x: _strided(net, x, -1),
        lambda net, x: net.arithmetic("SUB", x, 0, constant_first=True),
        lambda net, x: net.arithmetic("MUL", x, 1, RELU),
        lambda net, x: net.add("MUL", [x, net.constant(np.ones((3, 1, 1, 1)))], (3, 4, 4, 2)),
    ],
    ids=["reversal", "0 minus", "activation", "broadcast"],
)
def test_an_operator_with_some_effect_stays(tmp_path, net, x, form):
    assert len(kinds(cleaned(tmp_path, net, net.add("TANH", [form(net, x)])))) == 2


def test_a_copy_from_an_input_to_an_output_stays(tmp_path, net, x):
    assert kinds(cleaned(tmp_path, net, net.times(x, 1))) == ["MUL"]


@pytest.mark.parametrize(("factor", "left"), [(2, 3), (3, 5)])
def test_repeated_operators_are_computed_once(tmp_path, net, x, factor, left):
    first, second = (net.add("TANH", [net.times(x, each)]) for each in (2, factor))
    assert len(kinds(cleaned(tmp_path, net, net.add("MUL", [first, second])))) == left


def test_equal_outputs_and_other_options_stay_apart(tmp_path, net, x):
    outputs = [net.add("TANH", [x]), net.add("TANH", [x])]
    total = net.add("ADD", [net.arithmetic("MUL", x, 2, activation) for activation in (0, RELU)])
    assert len(kinds(cleaned(tmp_path, net, *outputs, total))) == 5


def test_unused_operators_go_unless_a_rule_names_them(tmp_path, net, x):
    net.add("TANH", [net.conv(x, 3)], name="unused")
    assert kinds(cleaned(tmp_path, net, net.add("ABS", [x]))) == ["ABS"]
    kept = prepare(tmp_path / "model.tflite", [{"tensor": "unused", "mode": "float"}])
    assert (len(kinds(kept)), refusals(kept)) == (3, {"rule_keeps_tensor"})


def test_what_a_variable_is_given_counts_as_used(tmp_path, net, x):
    net.operator("ASSIGN_VARIABLE", [net.variable("state"), net.add("TANH", [x])], [])
    assert "TANH" in kinds(cleaned(tmp_path, net, net.add("ABS", [x])))
