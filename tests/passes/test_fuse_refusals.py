"""Cells that are left alone, and the reasons given."""

from dataclasses import replace

import numpy as np
import pytest

from quantlens.graph import Table, Tensor
from support import litert
from support.lstm import FUSED, PLAIN, Cell, frames, kinds, prepare, refusals, single_cell, unroll
from support.models import RELU, Net
from support.quantizing import quantize

TANH = 4


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.tflite"


@pytest.fixture
def model(path):
    """Its joint weights have 2,560 elements; a gate's have 384 and 256."""
    net, states = single_cell(Cell(24, 16, **PLAIN))
    return net.save(path, *states)


def assert_left_alone(source, *codes, **recipe):
    prepared = prepare(source, **recipe)
    assert FUSED not in kinds(prepared)
    assert refusals(prepared) == set(codes)
    return prepared


@pytest.mark.parametrize("gate", "ifgo")
def test_a_gate_that_is_read_from_outside(path, gate):
    net, cell = Net(), Cell(**PLAIN)
    hidden, _ = unroll(net, cell, frames(net, net.input((1, 3, 5), "x"), 1))
    net.save(path, hidden[-1], cell.gates[gate])
    assert_left_alone(path, "lstm_read_inside")

    row = quantize(path, mode="float").row("cell/kernel")
    reason = next(each for each in (row.reason, *row.notes) if each.code == "lstm_read_inside")
    assert reason.caused_by == [f"cell/{gate}"]


def test_a_cell_state_that_is_read_before_the_last_step(path):
    net, cell = Net(), Cell()
    first, *rest = frames(net, net.input((1, 3, 5), "x"), 1)
    h, c = cell.step(net, first, None, None)
    assert_left_alone(net.save(path, unroll(net, cell, rest, h, c)[0][-1], c), "lstm_read_inside")


@pytest.mark.parametrize(
    ("style", "part"),
    [
        ({"g": "RELU", "c": "RELU"}, ("cell gate", "cell state")),
        ({"c": "RELU6"}, ("cell state",)),
        ({"f": "TANH"}, ("forget gate",)),
        (dict.fromkeys("ifo", "RELU_0_TO_1"), ("input gate", "forget gate", "output gate")),
    ],
)
def test_an_activation_that_the_kernel_lacks(path, style, part):
    net = Net()
    inputs = frames(net, net.input((1, 3, 5), "x"), 1)
    hidden, _ = unroll(net, Cell(**PLAIN, **style), inputs, net.input((1, 4)), net.input((1, 4)))
    prepared = assert_left_alone(net.save(path, hidden[-1]), "lstm_other_activation")
    assert all(reason.facts["part"] in part for reason in prepared.left_alone.values())


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("activation", [RELU, TANH])
def test_an_activation_fused_into_any_operator_of_the_cell(path, seed, activation):
    net, states = single_cell(Cell(seed=seed))
    tables = {"ADD": "Add", "MUL": "Mul", "FULLY_CONNECTED": "FullyConnected"}
    for position, operator in enumerate(list(net.operators)):
        if operator.kind in tables:
            options = Table(
                f"{tables[operator.kind]}Options", {"fusedActivationFunction": activation}
            )
            net.operators[position] = operator.with_options(options)
            assert FUSED not in kinds(prepare(net.save(path, *states))), operator.label
            net.operators[position] = operator


def test_a_tanh_fused_into_the_sum_is_no_tanh_on_litert(path):
    net, (h, c) = single_cell(Cell(**PLAIN))
    *before, update, tanh, last = net.operators
    update = update.with_options(Table("AddOptions", {"fusedActivationFunction": TANH}))
    net.operators = [*before, replace(update, outputs=tanh.outputs), last]
    del net.tensors[c]
    net.save(path, h)
    assert_left_alone(path, "lstm_other_activation")
    data = net.samples(4)
    assert np.abs(litert.run(path, data | {"c": 100 * data["c"]})[0]).max() > 1


def test_a_product_over_more_frames_than_there_are_steps(path):
    net = Net()
    hidden, _ = Cell(**PLAIN).as_pytorch_does(net, net.input((6, 1, 5)), 0, slice(4))
    assert_left_alone(net.save(path, hidden[-1]), "lstm_skips_frames")


def test_a_peephole(path):
    net, states = single_cell(Cell(**PLAIN, peephole=0.5))
    assert_left_alone(net.save(path, *states), "lstm_gate_not_affine")


def test_gates_that_read_different_inputs(path):
    net, states = single_cell(Cell(gates="apart", matrices="two"))
    net.operators[0] = replace(
        net.operators[0], inputs=(net.input((1, 5)), *net.operators[0].inputs[1:])
    )
    assert_left_alone(net.save(path, *states), "lstm_gates_differ")


def test_a_cell_state_that_is_broadcast_over_the_cells(path):
    net = Net()
    states = Cell().step(net, net.input((2, 5)), net.input((2, 4)), net.input((2, 1)))
    assert_left_alone(net.save(path, *states), "lstm_shapes_differ")


def test_float16_weights_fuse_only_once_they_are_folded(path):
    net, states = single_cell(Cell(**PLAIN))
    kernel = next(each for each in net.tensors.values() if each.name == "cell/kernel")
    net.tensors["half"] = Tensor.constant("half", "half", kernel.values().astype("float16"))
    net.tensors[kernel.id] = replace(kernel, data=None)
    net.operator("DEQUANTIZE", ["half"], [kernel.id])
    net.operators.insert(0, net.operators.pop())
    assert_left_alone(net.save(path, *states), "lstm_weights_not_plain", fold_constants=False)
    assert FUSED in kinds(prepare(path))


def mixing_layer(path, form, resets):
    net, binary = Net(), Cell().binary
    x, h = net.input((1, 5)), net.input((1, 4))

    def gate():
        return net.add("LOGISTIC", [net.dense(net.concat([x, h]), 4)])

    def minus(one, other):
        return net.add("SUB", [one, other], (1, 4), Table("SubOptions", {}))

    update, seen = gate(), binary(net, "MUL", gate(), h) if resets else h
    new = net.add("TANH", [net.dense(net.concat([x, seen]), 4)])
    if form == "difference":
        terms = new, binary(net, "MUL", update, minus(h, new))
    else:
        terms = (
            binary(net, "MUL", update, h),
            binary(net, "MUL", minus(net.constant(1), update), new),
        )
    return net.save(path, binary(net, "ADD", *terms))


@pytest.mark.parametrize("form", ["complement", "difference"])
def test_a_gru_says_so_but_a_highway_layer_is_not_called_one(path, form):
    assert_left_alone(mixing_layer(path, form, resets=True), "gru_not_fused")
    assert_left_alone(mixing_layer(path, form, resets=False))


@pytest.mark.parametrize(
    ("recipe", "code"),
    [
        ({"mode": "uint8"}, "lstm_no_fused_kernel"),
        ({"mode": "int16x8"}, "lstm_no_fused_kernel"),
        ({"mode": "dynamic", "weight_bits": 4, "min_elements": 1}, "lstm_no_int4"),
        ({"mode": "dynamic"}, "lstm_gates_too_small"),
        ({"mode": "weight_only", "min_elements": 257}, "lstm_gates_too_small"),
        ({"rules": [{"tensor": "cell/f", "range": [0, 1]}]}, "lstm_rule_inside"),
        ({"rules": [{"op": "TANH", "range": [0, 1]}]}, "lstm_rule_inside"),
        ({"rules": [{"tensor": "cell/f", "mode": "float"}]}, "lstm_rule_inside"),
        ({"rules": [{"op": "FULLY_CONNECTED", "mode": "int8"}]}, "lstm_mixed_settings"),
        ({"rules": [{"tensor": "cell/kernel", "per_channel": False}]}, "lstm_mixed_settings"),
    ],
)
def test_a_recipe_that_the_fused_operator_would_fall_short_of(model, recipe, code):
    prepared = assert_left_alone(model, code, **recipe)
    assert {each.setting: each.found for each in prepared.outcomes}["fuse_lstm"] == 1


@pytest.mark.parametrize(
    "recipe",
    [
        {"mode": "dynamic", "min_elements": 256},
        {"mode": "dynamic", "min_elements": 2561},
        {"mode": "float16", "weight_bits": 4},
        {"rules": [{"tensor": "cell/h", "range": [-1, 1]}]},
        {"rules": [{"tensor": "cell/kernel", "range": [-1, 1]}]},
        {"rules": [{"tensor": "cell/f", "range": [0, 1], "enabled": False}]},
        {"rules": [{"op": FUSED, "mode": "dynamic"}]},
    ],
)
def test_a_recipe_that_loses_nothing(model, recipe):
    assert FUSED in kinds(prepare(model, **recipe))
