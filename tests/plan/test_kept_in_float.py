"""What stays float in an integer mode, because no kernel has it or integers would ruin it."""

import numpy as np
import pytest

from quantlens.explain import export_warnings
from quantlens.graph import ComputedConstant, Table
from support import litert
from support.models import Net
from support.quantizing import measured, opened, quantize

KEEP = Table("ReducerOptions", {"keepDims": True})


@pytest.mark.parametrize("kind", ["SIN", "NEG", "SQUARE", "DIV"])
def test_an_operator_with_no_kernel_is_an_island(kind, tmp_path):
    net = Net()
    first = net.dense(net.input((1, 16), "x"), 16)
    island = net.add(kind, [first, *[net.constant(3.0)] * (kind == "DIV")], name="island")
    result = quantize(measured(tmp_path, net, net.dense(island, 8)), div_to_mul=False)
    assert result.kinds[1:-1] == [
        "FULLY_CONNECTED",
        "DEQUANTIZE",
        kind,
        "QUANTIZE",
        "FULLY_CONNECTED",
    ]
    assert (result.row("island").status, result.codes("island")) == (
        "skipped",
        ["no_integer_kernel"],
    )
    assert result.sqnr() >= 28


def test_a_custom_operator_keeps_its_options_and_the_export_is_unchecked(tmp_path):
    net = Net()
    options = ComputedConstant.holding(np.arange(3, dtype=np.uint8))
    first = net.dense(net.input((1, 4), "x"), 4)
    output = net.add("CUSTOM", [first], name="y", custom_name="Mine", custom_options=options)
    result = quantize(opened(tmp_path, net, output), default_range=(-3, 3), check=True)
    assert result.row("y").reason.code == "custom_operator"
    assert result.operators("CUSTOM")[0].custom_options.read().tolist() == [0, 1, 2]
    assert result.exported.check.status == "unchecked" and "Mine" in result.exported.check.message


def test_a_rule_gives_one_operator_its_mode_with_conversions_only_around_it(tmp_path):
    net = Net()
    x = net.dense(net.dense(net.input((1, 16), "x"), 16), 16)
    workspace = measured(tmp_path, net, net.dense(net.add("GELU", [x]), 8))
    for mode, dtype, before in ("int16x8", "int16", "QUANTIZE"), ("float", "float32", "DEQUANTIZE"):
        result = quantize(workspace, rules=[{"op": "GELU", "mode": mode}])
        layer = "FULLY_CONNECTED"
        assert result.kinds[1:-1] == [layer, layer, before, "GELU", "QUANTIZE", layer]
        assert result.operand("GELU", 0).dtype == result.result("GELU").dtype == dtype
        assert result.sqnr() >= 28


def test_boxes_and_scores_are_joined_in_float_or_warned_of(tmp_path):
    net = Net()
    x = net.input((1, 16), "x")
    boxes, scores = net.times(net.dense(x, 4), 200), net.add("LOGISTIC", [net.dense(x, 4)])
    workspace = measured(tmp_path, net, net.reshape(net.concat([boxes, scores], "both"), (8,)))
    result = quantize(workspace)
    expected, actual = (litert.run(path, result.data)[0] for path in (result.source, result.path))
    np.testing.assert_allclose(actual[:, 4:], expected[:, 4:], atol=0.05)
    assert result.row("both").reason.code == "ranges_differ"
    (warning,) = export_warnings(quantize(workspace, output_type="int8").exported)
    assert "flattens" in warning and "float32" in warning


def test_a_narrow_part_of_an_input_is_cut_out_in_float(tmp_path):
    net = Net()
    small, large = net.split(net.input((1, 16), "x"), "small", "large")
    x = net.samples()["x"] * np.repeat([1, 1000], 8)
    result = quantize(measured(tmp_path, net, net.dense(small, 4), net.dense(large, 4), x=x))
    assert result.row("small").reason.code == "narrow_part"
    assert result.all_layers_integer and result.sqnr() >= 33


@pytest.mark.parametrize("kind", ["LOG", "RSQRT", "DIV"])
def test_small_values_before_a_steep_operator_are_not_rounded_to_zero(kind, tmp_path):
    net = Net()
    x = net.input((4, 8), "x")
    power = net.add("SUM", [net.add("MUL", [x, x]), net.indices([1])], (4, 1), KEEP)
    power = net.add("ADD", [power, net.constant(1e-9)], name="power")
    output = net.add(kind, [net.constant(1.0), power] if kind == "DIV" else [power], (4, 1))
    loudness = 10 ** net.random.uniform(-2, 0, (32, 4, 1))
    result = quantize(measured(tmp_path, net, output, x=net.samples()["x"] * loudness))
    assert result.row("power").reason.code == "feeds_steep_operator"
    assert result.sqnr() >= 60


def test_small_values_are_kept_back_through_an_operator_that_is_float_anyway(tmp_path):
    net = Net()
    magnitude = net.add("SQRT", [net.input((1, 64), "x")], name="magnitude")
    output = net.add("LOG", [net.add("RELU", [net.add("SQUARE", [magnitude])])])
    result = quantize(measured(tmp_path, net, output, x=10 ** net.random.uniform(-8, 0, (32, 64))))
    assert result.row("magnitude").reason.code == "feeds_steep_operator"
    assert result.sqnr() >= 60


def test_a_norm_that_is_divided_by_is_not_rounded_to_zero_under_its_root(tmp_path):
    net = Net()
    x = net.input((4, 8), "x")
    power = net.add("SUM", [net.add("MUL", [x, x]), net.indices([1])], (4, 1), KEEP)
    norm = net.add("ADD", [net.add("SQRT", [power]), net.constant(1e-6)])
    output = net.dense(net.add("DIV", [x, norm]), 4)
    loudness = 10 ** net.random.uniform(-1.5, 0, (32, 4, 1))
    result = quantize(measured(tmp_path, net, output, x=net.samples()["x"] * loudness))
    assert result.all_layers_integer and result.sqnr() >= 35


def test_a_divisor_that_is_far_from_zero_is_computed_in_integers(tmp_path):
    net = Net()
    x = net.input((4, 8), "x")
    divisor = net.add("ADD", [net.add("ABS", [x]), net.constant(1.0)])
    quotient = net.add("DIV", [net.dense(x, 8), divisor])
    assert quantize(measured(tmp_path, net, quotient)).float_kinds == ["DIV"]


def test_ids_that_arrive_as_floats_stay_exact(tmp_path):
    net = Net()
    ids, other = net.split(net.reshape(net.input((8,), "x"), (1, 8), "flat"), "ids", "other")
    whole = net.add("CAST", [net.add("ADD", [ids, other])], dtype="int32")
    output = net.dense(net.add("GATHER", [net.weights((2000, 8)), whole], (1, 4, 8)), 4)
    result = quantize(measured(tmp_path, net, output, x=net.random.integers(0, 1000, (32, 8))))
    assert result.row("flat").reason.code == "needed_exactly"
    assert result.all_layers_integer and result.sqnr() >= 30


def test_a_size_that_is_worked_out_in_float_holds_for_sizes_that_were_not_measured(tmp_path):
    net = Net()
    features = net.conv(net.input((1, -1, -1, 2), "x"), 2)
    shape = net.add("SHAPE", [features], (4,), Table("ShapeOptions", {"outType": 2}), dtype="int32")
    sides = net.add("SLICE", [shape, net.indices([1]), net.indices([2])], (2,), dtype="int32")
    size = net.add("CAST", [net.times(net.add("CAST", [sides]), 1.5)], dtype="int32")
    options = Table("ResizeBilinearOptions", {})
    output = net.add("RESIZE_BILINEAR", [features, size], options=options, name="y")
    x = [net.random.normal(size=(side, side, 2)) for side in (4, 6, 8) * 8]
    result = quantize(measured(tmp_path, net, output, x=x), check=True)
    assert result.result("RESIZE_BILINEAR").dtype == "int8"
    larger = [("serving_default", {"x": np.ones((1, 20, 2, 2), np.float32)})]
    assert litert.call(result.path, larger)[0]["y"].shape == (1, 30, 3, 2)


def test_an_image_that_is_cast_at_the_end_is_computed_in_integers(tmp_path):
    net = Net()
    pixels = net.times(net.add("LOGISTIC", [net.conv(net.input((1, 4, 4, 3), "x"), 3)]), 255)
    output = net.add("CAST", [pixels], dtype="uint8")
    assert quantize(measured(tmp_path, net, output)).float_kinds == ["CAST"]


def test_pixels_that_are_cast_at_the_start_are_scaled_in_integers(tmp_path):
    net = Net()
    pixels = net.times(net.add("CAST", [net.input((1, 4, 4, 3), "x", "uint8")]), 1 / 255)
    x = net.random.integers(0, 256, (32, 4, 4, 3))
    result = quantize(measured(tmp_path, net, net.conv(pixels, 3), x=x), input_type="int8")
    assert result.inputs[0].dtype == "uint8"
    assert result.float_kinds == ["CAST"] and result.sqnr() >= 33


def test_nan_keeps_its_readers_float(tmp_path):
    net = Net()
    x = net.input((1, 8), "x")
    root = net.add("POW", [x, net.constant(0.5)], name="root")
    positive = net.add("GREATER", [x, net.constant(0.5)], dtype="bool")
    safe = net.add("SELECT_V2", [positive, root, x], (1, 8), name="safe")
    result = quantize(measured(tmp_path, net, net.dense(safe, 4)), check=True)
    assert (
        result.row("safe").reason.code == "not_finite"
        and "NaN" in result.row("safe").reason.message
    )
    assert result.all_layers_integer


def test_what_comes_before_a_floor_stays_integer(tmp_path):
    net = Net()
    level = net.add(
        "ADD", [net.add("ABS", [net.input((1, 64), "x")]), net.constant(0.1)], name="level"
    )
    output = net.add("LOG", [net.add("SQUARE", [level], name="power")], name="log")
    kept = [{"op": "ABS", "mode": "int8"}]  # Or the two would be too small an island.
    result = quantize(measured(tmp_path, net, output, x=net.samples()["x"]), rules=kept)
    assert result.row("log").reason.code == "steep_near_zero"
    assert result.row("level").status == "quantized"
    assert result.sqnr() >= 30
