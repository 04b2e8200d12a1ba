"""Tensors that one 8-bit scale cannot hold: uneven parts, raw features, and fixed outputs."""

import numpy as np
import pytest

from quantlens.explain import export_warnings
from quantlens.graph import Table
from support import litert
from support.models import RELU, Net
from support.quantizing import measured, quantize

MEANS = np.array([101_300, 22, 45, 0.02, 3.3, 400])
STDS = np.array([600, 5, 15, 0.01, 0.1, 120])


def both(result):
    return (litert.run(path, result.data)[0] for path in (result.source, result.path))


def cut(net, x, axis, start, stop):
    shape, starts = list(net.shape(x)), [0] * len(net.shape(x))
    shape[axis], starts[axis] = stop - start, start
    return net.add("SLICE", [x, net.indices(starts), net.indices(shape)], shape)


def join(net, parts, axis):
    shape = list(net.shape(parts[0]))
    shape[axis] = sum(net.shape(part)[axis] for part in parts)
    return net.add("CONCATENATION", parts, shape, Table("ConcatenationOptions", {"axis": axis}))


@pytest.mark.parametrize("axis", [1, 2])
@pytest.mark.parametrize("decoding", ["mask", "factors", "factors and slices"])
def test_scores_survive_boxes_that_are_decoded_beside_them(decoding, axis, tmp_path):
    net = Net()
    x = net.input((1, 4, 16), "x")
    both_parts = join(net, [net.dense(x, 4), net.add("LOGISTIC", [net.dense(x, 4)])], axis)
    is_box = np.repeat([1.0, 0.0], 4).reshape((8, 1) if axis == 1 else 8)
    if decoding == "mask":
        boxes, scores = net.times(both_parts, 200 * is_box), net.times(both_parts, 1 - is_box)
        output = net.add("ADD", [boxes, scores])
    else:
        output = net.times(both_parts, 1 + 199 * is_box)
    if decoding == "factors and slices":
        scores = net.add("RELU", [cut(net, output, axis, 4, 8)])
        output = join(net, [cut(net, output, axis, 0, 4), scores], axis)
    result = quantize(measured(tmp_path, net, output))
    expected, actual = (np.take(each, range(4, 8), axis - 3) for each in both(result))
    np.testing.assert_allclose(actual, expected, atol=0.04)
    assert result.all_layers_integer


@pytest.mark.parametrize("width", [16, 4096])
def test_a_layer_that_gives_columns_of_very_different_sizes_has_a_float_result(width, tmp_path):
    net = Net()
    sizes = np.array([[1000], [1], [30], [0.5]])
    weights = net.constant(net.random.normal(size=(4, width)) * sizes / width**0.5, "w")
    result = quantize(
        measured(tmp_path, net, net.dense_with(net.input((1, width), "x"), weights, name="y"))
    )
    expected, actual = both(result)
    assert min(litert.sqnr(expected[..., at], actual[..., at]) for at in range(4)) >= 30
    assert result.row("y").reason.code == "mixes_ranges"
    assert result.row("w").type == ("int8" if width > 16 else "float32")


def test_targets_that_are_scaled_back_to_their_units_keep_their_precision(tmp_path):
    net = Net()
    standard = net.dense(net.input((1, 16), "x"), 6)
    result = quantize(
        measured(tmp_path, net, net.add("ADD", [net.times(standard, STDS), net.constant(MEANS)]))
    )
    expected, actual = both(result)
    assert litert.sqnr((expected - MEANS) / STDS, (actual - MEANS) / STDS) >= 30
    assert result.all_layers_integer


def standardizing(net, how):
    x = net.input((1, 6), "x")
    if how == "weights":
        weights = net.random.normal(size=(16, 6)) / STDS
        first = net.dense_with(
            x, net.constant(weights), net.constant(-weights @ MEANS), activation=RELU
        )
        return net.dense(first, 3)
    if how == "scale first":
        x = net.add("ADD", [net.times(x, 1 / STDS), net.constant(-MEANS / STDS)])
    else:
        x = net.add("SUB", [net.reshape(x, (1, 1, 6)), net.constant(MEANS)])
        x = net.add("DIV", [x, net.constant(STDS)]) if how == "divide" else net.times(x, 1 / STDS)
    return net.dense(net.dense(x, 16, activation=RELU), 3)


@pytest.mark.parametrize("how", ["multiply", "divide", "scale first", "weights"])
def test_raw_features_are_standardized_in_float(how, tmp_path):
    net = Net()
    output = standardizing(net, how)
    workspace = measured(tmp_path, net, output, x=net.random.normal(MEANS, STDS, (32, 6)))
    result = quantize(workspace)
    assert "error_magnified" in result.codes("x") and result.sqnr() >= 30
    assert result.operand("FULLY_CONNECTED", 1, -1).dtype == "int8"
    assert (
        "magnifies its rounding error"
        in export_warnings(quantize(workspace, input_type="int8").exported)[0]
    )


def test_a_signal_with_a_large_offset_loses_its_mean_in_float(tmp_path):
    net = Net()
    x = net.input((1, 32), "x")
    mean = net.add(
        "MEAN", [x, net.indices([1])], (1, 1), Table("ReducerOptions", {"keepDims": True})
    )
    output = net.dense(net.add("SUB", [x, mean]), 4)
    result = quantize(measured(tmp_path, net, output, x=net.random.normal(1000, 1, (32, 32))))
    assert result.all_layers_integer and result.sqnr() >= 30


def test_pixels_are_standardized_in_integers(tmp_path):
    net = Net()
    x = net.add("SUB", [net.input((1, 4, 4, 3), "x"), net.constant([124, 116, 104])])
    output = net.conv(net.times(x, [1 / 58, 1 / 57, 1 / 57]), 4)
    assert not quantize(
        measured(tmp_path, net, output, x=net.random.uniform(0, 255, (32, 4, 4, 3)))
    ).float_kinds


@pytest.mark.parametrize("seed", range(2))
def test_the_top_class_of_many_is_kept(seed, tmp_path):
    net = Net(seed=seed)
    scores = net.softmax(net.dense(net.input((1, 32), "x"), 8000, "logits"), "scores")
    result = quantize(measured(tmp_path, net, net.reshape(scores, (8000,)), **net.samples(64)))
    expected, actual = both(result)
    assert (expected.argmax(-1) == actual.argmax(-1)).mean() >= 0.92
    assert result.row("scores").reason.code == "fixed_step_too_coarse"
    assert result.row("logits/w").type == "int8"


def test_a_flat_softmax_that_no_sample_showed_still_sums_to_one(tmp_path):
    net = Net()
    logits = net.times(net.dense(net.input((1, 32), "x"), 600, bias=False), 8.0)
    result = quantize(measured(tmp_path, net, net.softmax(logits, "scores")))
    assert result.row("scores").reason.code == "more_classes_than_steps"
    (quiet,) = litert.run(result.path, {"x": np.zeros((1, 1, 32), np.float32)})
    assert quiet.sum() == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("kind", ["LOGISTIC", "TANH", "L2_NORMALIZATION"])
def test_results_far_under_a_fixed_step_are_computed_in_float(kind, tmp_path):
    net = Net()
    x = net.dense(net.input((1, 16), "x"), 4096 if kind == "L2_NORMALIZATION" else 8)
    x = net.add("SUB", [x, net.constant(9.0)]) if kind == "LOGISTIC" else net.times(x, 0.01)
    result = quantize(measured(tmp_path, net, net.add(kind, [x], name="y")))
    assert result.row("y").reason.code == "fixed_step_too_coarse" and result.sqnr() >= 28


def test_a_log_softmax_is_integer_only_within_its_fixed_range(tmp_path):
    for gain, floats in (1.0, []), (10.0, ["LOG_SOFTMAX"]):
        net = Net()
        logits = net.times(net.dense(net.input((1, 16), "x"), 8), gain)
        result = quantize(measured(tmp_path, net, net.add("LOG_SOFTMAX", [logits], name="y")))
        assert result.float_kinds == floats and result.sqnr() >= 30
    assert result.row("y").reason.code == "fixed_range_clips"


def test_no_range_is_suggested_for_a_tensor_that_would_ignore_it(tmp_path):
    net = Net()
    scores = net.softmax(net.dense(net.input((1, 16), "x"), 4, "logits"), "scores")
    result = quantize(measured(tmp_path, net, net.reshape(scores, (4,), "flat")))

    def suggests_a_range(name):
        reasons = result.row(name).reason, *result.row(name).notes
        return any("range" in (each.remedy or "") for each in reasons)

    assert suggests_a_range("logits")
    assert not suggests_a_range("scores") and not suggests_a_range("flat")
