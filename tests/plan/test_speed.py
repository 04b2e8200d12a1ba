"""Planning for speed on XNNPACK."""

import pytest

from quantlens.cost.delegation import delegation
from quantlens.explain import Advisor
from quantlens.graph import Table
from quantlens.recipe import recipe_from_toml
from support import lstm
from support.models import Net
from support.quantizing import measured, quantize, recipe_of

ALL_INTEGER = [
    {"strict": True},
    {"min_agreement": 0},
    {"target": "tflm"},
    {"input_type": "int8", "output_type": "int8"},
]


def around_a_softmax(folder, rows):
    net = Net()
    scores = net.softmax(net.times(net.dense(net.input((rows, 16), "x"), 16), 3.0), "scores")
    return measured(folder, net, net.dense(scores, 16))


def test_a_slow_integer_kernel_gives_way_to_float(tmp_path):
    result = quantize(around_a_softmax(tmp_path, rows=1024))
    assert result.float_kinds == ["SOFTMAX"] and result.all_layers_integer
    assert result.row("scores").reason.code == "float_is_faster"
    assert not delegation(result.graph).declined and result.sqnr() > 25


def test_a_slow_kernel_stays_where_it_takes_little_time(tmp_path):
    assert not quantize(around_a_softmax(tmp_path, rows=8)).float_kinds


@pytest.mark.parametrize("settings", [*ALL_INTEGER, {"rules": [{"op": "SOFTMAX", "mode": "int8"}]}])
def test_a_slow_kernel_stays_where_integers_are_asked_for(settings, tmp_path):
    assert not quantize(around_a_softmax(tmp_path, rows=1024), **settings).float_kinds


def between_floats(folder, middle):
    net = Net()
    x = net.add("SIN", [net.dense(net.input((1, 16), "x"), 16)])
    return measured(folder, net, net.dense(net.add("COS", [middle(net, x)]), 16))


def lone_tanh(net, x):
    return net.add("TANH", [x], name="middle")


def test_a_small_island_stays_float(tmp_path):
    result = quantize(between_floats(tmp_path, lone_tanh))
    assert result.float_kinds == ["SIN", "TANH", "COS"] and result.all_layers_integer
    assert result.row("middle").reason.code == "small_island"
    assert result.snapshot.summary.conversions == 4


@pytest.mark.parametrize(
    "settings",
    [
        *ALL_INTEGER[1:],
        {"rules": [{"op": "TANH", "mode": "int8"}]},
        {"rules": [{"tensor": "middle", "range": [-1, 1]}]},
    ],
)
def test_a_small_island_is_quantized_when_asked(settings, tmp_path):
    workspace = between_floats(tmp_path, lone_tanh)
    usual = quantize(workspace)  # A range edit must not merely revise this plan.
    assert "TANH" in usual.float_kinds
    assert quantize(workspace, **settings).float_kinds == ["SIN", "COS"]


def test_an_island_with_a_layer_is_quantized(tmp_path):
    result = quantize(between_floats(tmp_path, lambda net, x: net.dense(x, 2)))
    assert result.float_kinds == ["SIN", "COS"]


def test_a_fix_gives_the_integer_kernel_back(tmp_path):
    workspace = between_floats(tmp_path, lone_tanh)
    snapshot = workspace.snapshot(recipe_of())
    fix, *_ = Advisor(workspace, snapshot).row(snapshot.find("middle")).fixes
    assert workspace.snapshot(recipe_from_toml(fix.recipe)).summary.float_operators == 2


@pytest.mark.parametrize(("target", "is_centred"), [("litert", True), ("tflm", False)])
def test_a_large_product_of_activations_is_one_that_xnnpack_takes(target, is_centred, tmp_path):
    net = Net()
    x = net.input((2, 64, 32), "x")
    keys = net.add("ADD", [net.dense(x, 32), net.constant(0.5)], name="keys")
    options = Table("BatchMatMulOptions", {"adjY": True})
    scores = net.add("BATCH_MATMUL", [net.dense(x, 32), keys], (2, 64, 64), options)
    result = quantize(measured(tmp_path, net, scores), target=target)
    assert ("centred_for_speed" in result.codes("keys")) == is_centred
    assert (not delegation(result.graph).declined) == is_centred
    assert result.all_layers_integer and result.sqnr() > 28


def test_a_large_depthwise_layer_is_not_hybrid(tmp_path):
    net = Net()
    inputs = [
        net.input((1, 12, 12, 128), "x"),
        net.weights((1, 3, 3, 128), "w"),
        net.weights((128,)),
    ]
    options = Table("DepthwiseConv2DOptions", {"strideW": 1, "strideH": 1, "depthMultiplier": 1})
    workspace = measured(tmp_path, net, net.add("DEPTHWISE_CONV_2D", inputs, options=options))
    result = quantize(workspace, mode="dynamic")
    assert result.operand("DEQUANTIZE", 0).dtype == "int8"
    assert "unpacked_for_speed" in result.codes("w")
    assert not delegation(result.graph).declined and result.sqnr() > 40
    asked = quantize(workspace, rules=[{"op": "DEPTHWISE_CONV_2D", "mode": "dynamic"}])
    assert asked.kinds == ["DEPTHWISE_CONV_2D"]


def unrolled(folder, units, steps):
    net, cell = Net(), lstm.Cell(units=units, width=units)
    frames = lstm.frames(net, net.input((1, steps, units), "x"), 1)
    hidden, _ = lstm.unroll(net, cell, frames, *(net.input((1, units), name) for name in "hc"))
    return measured(folder, net, hidden[-1])


def lstm_kernels(result):
    plan = result.snapshot.plan
    return [
        plan.operators[id].kernel for id, op in plan.graph.operators.items() if "LSTM" in op.kind
    ]


def test_by_default_a_large_lstm_is_fused_into_the_fast_kernel(tmp_path):
    workspace = unrolled(tmp_path, units=64, steps=3)
    result = quantize(workspace)
    assert lstm_kernels(result) == ["hybrid"] and result.sqnr() > 30
    for settings in {"fuse_lstm": True}, {"strict": True}:
        assert lstm_kernels(quantize(workspace, **settings)) == ["int8"]
    assert lstm_kernels(quantize(workspace, fuse_lstm=False)) == []


def test_by_default_a_small_lstm_is_fused_and_integer(tmp_path):
    assert lstm_kernels(quantize(unrolled(tmp_path, units=8, steps=3))) == ["int8"]


def test_by_default_a_large_single_step_in_float_is_not_fused(tmp_path):
    workspace = unrolled(tmp_path, units=64, steps=1)
    result = quantize(workspace, mode="dynamic")
    assert lstm_kernels(result) == []
    assert [each.cause.code for each in result.snapshot.left_alone] == ["lstm_no_gain"]
    assert lstm_kernels(quantize(workspace, mode="dynamic", fuse_lstm=True)) == ["hybrid"]
