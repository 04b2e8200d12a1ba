"""Parameters at which LiteRT aborts, refuses or is silently wrong, and what the plan does."""

import numpy as np
import pytest

from quantlens.graph import Table
from support import litert
from support.models import RELU, Net
from support.operators import SHAPE, build
from support.quantizing import measured, opened, quantize


def scale(result, name):
    return max(result.row(name).scale)


@pytest.mark.parametrize("kind", ["ADD", "SUB"])
def test_inputs_that_cancel_floor_the_output_scale(kind, tmp_path):
    net = Net()
    x = net.input((1, 16), "x")
    output = net.add(kind, [x, net.times(x, -0.999999 if kind == "ADD" else 0.999999)], name="y")
    workspace = measured(tmp_path, net, output)
    for mode, ratio in ("int8", 64), ("uint8", 64), ("int16x8", 2**14 - 1):
        # Without the rule, the planner would keep so magnified an error in float.
        result = quantize(workspace, rules=[{"op": kind, "mode": mode}], mode=mode)
        assert scale(result, "x") / scale(result, "y") <= ratio
        assert "scale_raised" in result.codes("y")
        for kernels in litert.KERNELS:
            assert np.abs(litert.run(result.path, result.data, kernels)[0]).max() < 0.1


@pytest.mark.parametrize(
    "kind", ["FULLY_CONNECTED", "CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV"]
)
def test_a_layer_multiplies_by_less_than_256(kind, tmp_path):
    net = Net()
    (output,) = build(net, kind, net.ranged(net.input(SHAPE, "x"), -4, 4))
    result = quantize(opened(tmp_path, net, net.ranged(output, 0, 1e-9)))
    weights = result.operand(kind, 1).params.largest_scale
    assert 250 < scale(result, "x") * weights / scale(result, output) < 256
    assert "scale_raised" in result.codes(output)
    assert litert.run(result.path, net.samples(1))[0].max() < 1e-3


def test_a_tensor_of_zeros_gets_a_scale_and_says_so(tmp_path):
    net = Net()
    bias = net.constant(np.full(8, -100))
    dead = net.dense_with(net.input((1, 8), "x"), net.weights((8, 8)), bias, "dead", RELU)
    workspace = measured(tmp_path, net, net.dense(net.reshape(dead, (1, 8), "flat"), 8))
    for mode in "int8", "uint8", "int16x8":
        result = quantize(workspace, mode=mode)
        assert result.row("dead").reason.code == "dead_tensor"
        assert result.all_layers_integer and result.sqnr() >= 35


def test_dead_channels_get_a_scale_that_holds_their_bias(tmp_path):
    net = Net()
    values = net.random.normal(size=(4, 16)) * [[1], [1e-12], [0], [1]]
    weights, bias = net.constant(values, "w"), net.constant([0.1, 5, -5, 0])
    workspace = measured(tmp_path, net, net.dense_with(net.input((1, 16), "x"), weights, bias))
    for mode in "int8", "int16x8", "dynamic":
        result = quantize(workspace, mode=mode, min_elements=0)
        assert min(result.row("w").scale) > 0 and "dead_channels" in result.codes("w")
        assert result.sqnr() >= 35
    result = quantize(workspace)
    assert "widened_for_bias" in result.codes("w")
    assert np.abs(result.operand("FULLY_CONNECTED", 2).values()).max() <= 2**30 * 1.001


def test_a_tiny_input_beside_a_large_bias(tmp_path):
    net = Net()
    workspace = measured(tmp_path, net, net.dense(net.times(net.input((1, 16), "x"), 1e-12), 8))
    for mode in "int8", "uint8", "int16x8":
        assert quantize(workspace, mode=mode).sqnr() >= 35, mode


@pytest.mark.parametrize(("mode", "bound"), [("int8", 200), ("int16x8", 40000)])
def test_a_comparison_at_a_scale_of_one_or_more_is_float(mode, bound, tmp_path):
    net = Net()
    a, b = net.ranged(net.input((8,), "a"), -bound, bound), net.ranged(net.input((8,), "b"), -1, 1)
    result = quantize(opened(tmp_path, net, net.add("EQUAL", [a, b], dtype="bool")), mode=mode)
    assert result.float_kinds == ["EQUAL"]
    assert "comparison_scale" in result.codes("a")


def test_an_int16_comparison_reads_one_scale(tmp_path):
    net = Net()
    a, b = net.ranged(net.input((8,), "a"), -9, 9), net.ranged(net.input((8,), "b"), -1, 1)
    result = quantize(opened(tmp_path, net, net.add("LESS", [a, b], dtype="bool")), mode="int16x8")
    assert result.operand("LESS", 0).params == result.operand("LESS", 1).params


def test_the_input_scale_of_a_softmax_has_a_floor(tmp_path):
    net = Net()
    result = quantize(
        opened(tmp_path, net, net.softmax(net.ranged(net.input((1, 4), "x"), 0, 1e-9)))
    )
    assert scale(result, "x") > 2**-26
    assert "scale_raised" in result.codes("x")


@pytest.mark.parametrize("kind", ["MEAN", "SUM"])
def test_an_int16_sum_that_would_overflow_is_float(kind, tmp_path):
    net = Net()
    x = net.ranged(net.input((1, 70_000), "x"), 0, 1)
    output = net.add(kind, [x, net.indices([1])], (1,), Table("ReducerOptions", {}), "y")
    workspace = opened(tmp_path, net, net.ranged(output, 0, 1 if kind == "MEAN" else 70_000))
    result = quantize(workspace, {"x": np.ones((1, 70_000))}, mode="int16x8")
    assert result.row("y").reason.code == "kernel_fault" and result.sqnr() >= 60
    assert not quantize(workspace).float_kinds


@pytest.mark.parametrize(("kind", "bound"), [("TANH", 1e5), ("TANH", 1e6), ("RELU6", 1e-6)])
def test_int16_activations_at_extreme_scales(kind, bound, tmp_path):
    net = Net()
    workspace = opened(tmp_path, net, net.add(kind, [net.input((1, 64), "x")]))
    data = {"x": np.linspace(-bound, bound, 64)[np.newaxis]}
    assert quantize(workspace, data, mode="int16x8", default_range=(-bound, bound)).sqnr() >= 35


def test_an_int16_add_of_fixed_outputs_avoids_the_power_of_two_kernel(tmp_path):
    net = Net()
    a, b = net.add("TANH", [net.input((4, 8), "a")]), net.add("TANH", [net.input((8,), "b")])
    rules = [{"op": "ADD", "range": (-32767 / 16384, 32767 / 16384)}]
    result = quantize(measured(tmp_path, net, net.add("ADD", [a, b])), None, rules, mode="int16x8")
    assert result.operators("ADD")[0].option("potScaleInt16") is False
    assert result.sqnr() >= 55


def test_an_int16_layer_with_no_bias_gets_one_of_64_bits(tmp_path):
    net = Net()
    x = net.ranged(net.input((1, 2048), "x"), 0, 1)
    output = net.ranged(net.dense_with(x, net.constant(np.ones((2, 2048)), "w")), 0, 2048)
    result = quantize(opened(tmp_path, net, output), {"x": np.ones((1, 2048))}, mode="int16x8")
    assert result.operand("FULLY_CONNECTED", 2).dtype == "int64"
    assert "bias_added" in result.codes("w")
    assert result.sqnr() >= 60


@pytest.mark.parametrize("mode", ["int8", "int16x8", "dynamic"])
@pytest.mark.parametrize("table", ["Conv2D", "DepthwiseConv2D"])
def test_a_convolution_with_no_bias_gets_zeros(table, mode, tmp_path):
    net, kind = Net(), {"Conv2D": "CONV_2D", "DepthwiseConv2D": "DEPTHWISE_CONV_2D"}[table]
    options = Table(f"{table}Options", {"strideW": 1, "strideH": 1, "depthMultiplier": 1})
    output = net.add(kind, [net.input((1, 2, 2, 1), "x"), net.constant([[[[2]]]])], None, options)
    result = quantize(
        opened(tmp_path, net, output), mode=mode, default_range=(-3, 3), min_elements=0
    )
    for kernels in litert.KERNELS:
        (doubled,) = litert.run(result.path, {"x": np.ones((1, 4))}, kernels)
        np.testing.assert_allclose(doubled, 2, atol=0.03)


def test_a_shared_bias_is_copied_for_each_input_scale(tmp_path):
    net = Net()
    x, weights, bias = net.input((1, 16), "x"), net.weights((8, 16)), net.weights((8,), "b", 1)
    outputs = net.dense_with(x, weights, bias), net.dense_with(net.times(x, 100), weights, bias)
    result = quantize(measured(tmp_path, net, *outputs))
    first, second = (np.array(use["scale"]) for use in result.row("b").uses)
    np.testing.assert_allclose(second / first, 100, rtol=1e-4)
    assert result.operand("FULLY_CONNECTED", 1) is result.operand("FULLY_CONNECTED", 1, 1)
    assert result.sqnr() >= 33


@pytest.mark.parametrize(
    ("kind", "settings", "dtype", "scales", "code"),
    [
        ("BATCH_MATMUL", {}, "int8", 1, "weights_per_tensor"),
        ("RNN", {"mode": "dynamic"}, "int8", 1, "weights_per_tensor"),
        ("LSTM", {"mode": "dynamic"}, "int8", 1, "weights_per_tensor"),
        ("DEPTHWISE_CONV_2D", {"mode": "dynamic", "per_channel": False}, "int8", 32, None),
        ("DEPTHWISE_CONV_2D", {"mode": "int16x8", "weight_bits": 4}, "int8", 32, "kept_at_8_bits"),
        ("PRELU", {"mode": "int16x8"}, "int8", 1, None),
    ],
)
def test_weights_take_the_form_that_the_kernel_reads(kind, settings, dtype, scales, code, tmp_path):
    net = Net()
    workspace = opened(tmp_path, net, *build(net, kind, net.input(SHAPE, "x")))
    result = quantize(workspace, default_range=(-5, 5), min_elements=0, **settings)
    weights = result.operand(kind, 1)
    assert (weights.dtype, weights.params.scale.size) == (dtype, scales)
    assert code is None or code in result.codes(net.operators[-1].inputs[1])


def test_block_scales_are_float16_and_never_zero(tmp_path):
    net = Net()
    values = net.random.normal(size=(16, 96)) * np.repeat([1, 1e-9, 0], 32)
    workspace = opened(tmp_path, net, net.dense_with(net.input((1, 96), "x"), net.constant(values)))
    result = quantize(workspace, net.samples(), mode="dynamic", weight_bits=4, block_size=32)
    scales = result.graph.tensors[result.operand("FULLY_CONNECTED", 1).details.fields["scales"]]
    assert scales.dtype == "float16" and scales.values().min() > 0
    np.testing.assert_allclose(scales.values()[:, 0], np.abs(values).max(axis=1) / 7, rtol=1e-3)
    assert result.sqnr() >= 17


def test_fixed_outputs_are_rescaled_where_they_meet(tmp_path):
    net = Net()
    x = net.input((1, 8), "x")
    parts = [net.add("LOGISTIC", [x], name="gate"), net.add("TANH", [x]), x]
    workspace = measured(tmp_path, net, net.dense(net.concat(parts), 8))
    for mode in "int8", "uint8", "int16x8":
        result = quantize(workspace, mode=mode)
        read = {result.operand("CONCATENATION", slot).params for slot in range(3)}
        assert read == {result.result("CONCATENATION").params}
        assert result.row("gate").uses[0]["reason"]["code"] == "requantized"
        assert result.sqnr() >= 30


def test_an_integer_table_is_gathered_before_it_is_dequantized(tmp_path):
    net = Net()
    rows = net.add("GATHER", [net.weights((64, 32)), net.input((3,), "x", "int32")], (3, 32))
    result = quantize(opened(tmp_path, net, rows), {"x": [[5, 0, 63]]}, mode="dynamic")
    assert result.kinds == ["GATHER", "DEQUANTIZE"]
    assert result.sqnr() >= 35


@pytest.mark.parametrize(("mode", "copy"), [("int8", "QUANTIZE"), ("float", "CAST")])
def test_a_chain_of_reshapes_is_not_overwritten_under_a_later_reader(mode, copy, tmp_path):
    net = Net()
    first = net.dense(net.input((1, 32), "x"), 32)
    shared = net.reshape(first, (2, 16))
    doubled = net.times(net.reshape(shared, (4, 8)), -2.0)
    workspace = measured(tmp_path, net, net.dense(doubled, 8), net.dense(shared, 8))
    rules = [{"op": kind, "mode": mode} for kind in ("RESHAPE", "MUL")]
    result = quantize(
        workspace, rules=[*rules, {"tensor": net.operators[-1].outputs[0], "mode": mode}]
    )
    assert result.kinds[result.kinds.index("MUL") - 2] == copy
    assert result.sqnr() >= 30
