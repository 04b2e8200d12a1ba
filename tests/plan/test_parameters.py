"""Scales, zero points and stored integers, against the formulas of the quantization spec."""

import numpy as np
import pytest
from pytest import approx

from quantlens._util.errors import InputError, JobError
from quantlens.explain import export_warnings
from quantlens.graph import Encoding, Params
from quantlens.graph.values import encode
from support.models import Net
from support.quantizing import measured, opened, quantize

WEIGHTS = [[1.27, -0.5], [-2.54, 0.03]]


def pair(row):
    return approx(row.scale[0]), row.zero_point[0]


@pytest.fixture
def dense(tmp_path):
    net = Net()
    x = net.ranged(net.input((1, 1, 2), "x"), -1, 4.1)
    flat = net.reshape(x, (1, 2), "flat")
    y = net.dense_with(flat, net.constant(WEIGHTS, "w"), net.constant([0.5, -1], "b"), "y")
    return opened(tmp_path, net, net.ranged(y, [2, 3], [9, 25.5]))


def layer_operands(result):
    return [result.operand("FULLY_CONNECTED", slot) for slot in range(3)]


def test_int8(dense):
    result = quantize(dense)
    x, weights, bias = layer_operands(result)
    assert (x.dtype, weights.dtype, bias.dtype) == ("int8", "int8", "int32")
    assert pair(result.row("x")) == pair(result.row("flat")) == (0.02, -78)
    assert pair(result.row("y")) == (0.1, -128)  # Widened to hold 0.
    assert weights.params.scale == approx([0.01, 0.02]) and not weights.params.zero_point.any()
    assert weights.values()[:, 0].tolist() == [127, -127]
    assert bias.params.scale == approx([0.0002, 0.0004])
    assert bias.values().tolist() == [2500, -2500]


def test_one_scale_without_per_channel(dense):
    assert quantize(dense, per_channel=False).row("w").scale == approx([0.02])


def test_uint8_throughout(dense):
    result = quantize(dense, mode="uint8")
    assert [each.dtype for each in layer_operands(result)] == ["uint8", "uint8", "int32"]
    assert pair(result.row("x")) == (0.02, 50)
    assert pair(result.row("w")) == (3.81 / 255, 170)
    assert result.row("b").scale == approx([0.02 * 3.81 / 255])


def test_int16x8(dense):
    result = quantize(dense, mode="int16x8")
    assert [each.dtype for each in layer_operands(result)] == ["int16", "int8", "int64"]
    assert pair(result.row("x")) == (4.1 / 32767, 0)
    assert pair(result.row("y")) == (25.5 / 32767, 0)


def test_4_bits_are_packed_with_the_even_element_low(dense):
    weights = quantize(dense, weight_bits=4).operand("FULLY_CONNECTED", 1)
    assert weights.params.scale == approx([1.27 / 7, 2.54 / 7])
    assert weights.data.read().tolist() == [0xD7, 0x09]  # 7 and −3, then −7 and 0.


def test_halves_round_away_from_zero():
    values = np.array([0.5, 1.5, 2.5, -0.5, -2.5, 0.49999997], np.float32)
    assert encode(values, Encoding("int8", Params.of(1, 0))).tolist() == [1, 2, 3, -1, -3, 0]


def test_a_range_by_hand_reaches_tied_tensors_and_biases(dense):
    result = quantize(dense, rules=[{"tensor": "x", "range": (0, 12.75)}])
    assert pair(result.row("x")) == pair(result.row("flat")) == (0.05, -128)
    assert result.row("x").reason.code == "range_by_hand"
    assert (result.row("flat").reason.code, result.row("flat").reason.caused_by) == ("tied", ["x"])
    assert result.row("b").scale == approx([0.0005, 0.001])


def test_either_bound_may_be_automatic_and_the_later_rule_wins(dense):
    rules = [{"tensor": "x", "range": (0, 1)}, {"tensor": "flat", "range": ("auto", 1.55)}]
    assert pair(quantize(dense, rules=rules).row("x")) == (0.01, -28)
    with pytest.raises(InputError, match="empty range"):
        quantize(dense, rules=[{"tensor": "x", "range": (5, "auto")}])


def test_a_range_by_hand_clips_weights(dense):
    result = quantize(dense, rules=[{"tensor": "w", "range": (-1.27, 1.27)}])
    assert result.row("w").scale == approx([0.01, 0.01])
    assert result.operand("FULLY_CONNECTED", 1).values().tolist() == [[127, -50], [-127, 3]]


@pytest.mark.parametrize(
    ("kind", "scale", "zero_point"),
    [
        ("SOFTMAX", 1 / 256, -128),
        ("LOGISTIC", 1 / 256, -128),
        ("TANH", 1 / 128, 0),
        ("L2_NORMALIZATION", 1 / 128, 0),
        ("LOG_SOFTMAX", 16 / 256, 127),
    ],
)
def test_a_fixed_output_cannot_be_overridden(kind, scale, zero_point, tmp_path):
    net = Net()
    workspace = opened(
        tmp_path, net, net.add(kind, [net.ranged(net.input((1, 4)), -5, 5)], name="y")
    )
    result = quantize(workspace, rules=[{"tensor": "y", "range": (0, 0.1)}])
    assert pair(result.row("y")) == (scale, zero_point)
    assert result.codes("y") == ["fixed_by_kernel", "range_locked"]
    assert "no effect" in export_warnings(result.exported)[0]
    assert pair(quantize(workspace, mode="uint8").row("y")) == (scale, zero_point + 128)
    if kind in ("SOFTMAX", "LOGISTIC", "TANH"):
        assert pair(quantize(workspace, mode="int16x8").row("y")) == (1 / 32768, 0)


def test_each_operand_of_an_add_has_its_own_range(tmp_path):
    net = Net()
    a, b = net.ranged(net.input((4,), "a"), 0, 2.55), net.ranged(net.input((4,), "b"), -5.1, 0)
    total = net.ranged(net.add("ADD", [a, b], name="sum"), -5.1, 2.55)
    result = quantize(opened(tmp_path, net, total))
    expected = [(0.01, -128), (0.02, 127), (0.03, 42)]
    assert [pair(result.row(name)) for name in ("a", "b", "sum")] == expected


def test_data_wins_over_a_stored_range(tmp_path):
    net = Net()
    output = net.add("RELU", [net.ranged(net.input((2,), "x"), -99, 99)])
    result = quantize(measured(tmp_path, net, output, x=np.array([[-1, 0.5], [2, 4.1]])))
    assert pair(result.row("x")) == (0.02, -78)


def moving(tmp_path, own_range=None):
    net = Net()
    a = net.ranged(net.input((1, 2, 2, 2), "a"), -1, 2)
    b = net.ranged(net.input((1, 1, 1, 2), "b"), 0, 4.1)
    joined = net.concat([net.pool(a, name="pooled"), b], "joined")
    left, right = net.split(net.reshape(joined, (1, 4), "flat"), "left", "right")
    return opened(tmp_path, net, net.ranged(left, *own_range) if own_range else left, right)


def test_ranges_propagate_through_pool_concatenation_reshape_and_split(tmp_path):
    result = quantize(moving(tmp_path))
    for name in "pooled", "joined", "flat", "left", "right":
        assert pair(result.row(name)) == (0.02, -78)
        assert "derived_range" in result.codes(name)
    assert not result.float_kinds


def test_a_split_output_with_a_range_keeps_it_and_the_kernel_is_still_obeyed(tmp_path):
    result = quantize(moving(tmp_path, own_range=(0, 1)))
    assert result.row("left").reason.code == result.row("right").reason.code == "split_range_kept"
    assert "stored_range" in result.codes("left")
    assert pair(result.row("left")) == pair(result.row("right")) == pair(result.row("flat"))


def test_without_propagation_the_operators_stay_float(tmp_path):
    result = quantize(moving(tmp_path), propagate_ranges=False)
    assert len(result.float_kinds) == 4
    assert result.row("pooled").reason.code == "no_range"


def test_default_range_fills_only_the_gaps_and_is_reported(tmp_path):
    net = Net()
    output = net.dense(net.ranged(net.input((1, 4), "x"), 0, 2.55), 4, "y")
    result = quantize(opened(tmp_path, net, output), default_range=(0, 5.1))
    assert [pair(result.row(name)) for name in "xy"] == [(0.01, -128), (0.02, -128)]
    assert result.row("y").reason.code == "default_range"
    assert export_warnings(result.exported) == ("default_range was used for y.",)


def test_with_no_range_at_all_the_error_names_both_ways_out(tmp_path):
    net = Net()
    output = net.reshape(net.softmax(net.dense(net.input((1, 4)), 4)), (4,))
    with pytest.raises(InputError, match=r"--data.*mode=dynamic"):
        quantize(opened(tmp_path, net, output))


def test_strict_names_what_would_stay_float(tmp_path):
    net = Net()
    workspace = opened(tmp_path, net, net.add("SIN", [net.dense(net.input((1, 4)), 4)]))
    with pytest.raises(JobError, match="SIN #1 has no int8 kernel"):
        quantize(workspace, default_range=(-1, 1), strict=True)
    assert not (tmp_path / "quantized.tflite").exists()
    assert not quantize(moving(tmp_path), strict=True).float_kinds
