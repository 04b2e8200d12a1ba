"""Activations, arithmetic and padding that become part of the operator beside them."""

import itertools
import struct

import numpy as np
import pytest

from quantlens.formats import write_model
from quantlens.graph import Tensor
from support import litert
from support.cleaning import SAME, VALID, Untidy, cleaned
from support.lstm import kinds, prepare, refusals
from support.models import RELU
from support.quantizing import quantize
from support.shared import CASES, needs_shared

IMAGE = (1, 6, 6, 4)
LAYERS = {
    "CONV_2D": lambda net, x: net.window("CONV_2D", x, 3, name="layer"),
    "DEPTHWISE_CONV_2D": lambda net, x: net.window("DEPTHWISE_CONV_2D", x, 3, name="layer"),
    "FULLY_CONNECTED": lambda net, x: net.dense(x, 4, "layer", bias=False),
    "TRANSPOSE_CONV": lambda net, x: net.up(x, 4, 3, 2, "layer", bias=False),
}


@pytest.fixture
def net():
    return Untidy()


@pytest.fixture
def x(net):
    return net.input(IMAGE, "x")


@pytest.mark.parametrize("activation", ["RELU", "RELU6", "RELU_N1_TO_1"])
@pytest.mark.parametrize("kind", ["CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "ADD"])
def test_a_lone_activation_is_fused(tmp_path, net, x, kind, activation):
    y = LAYERS[kind](net, x) if kind in LAYERS else net.add(kind, [x, net.input(IMAGE)])
    assert kinds(cleaned(tmp_path, net, net.add(activation, [y]))) == [kind]


def test_a_maximum_and_a_minimum_make_a_relu6(tmp_path, net, x):
    y = net.add("MAXIMUM", [net.times(x, 9), net.constant(0)])
    assert kinds(cleaned(tmp_path, net, net.add("MINIMUM", [y, net.constant(6)]))) == ["MUL"]


@pytest.mark.parametrize(("second", "left"), [("RELU6", 1), ("RELU_N1_TO_1", 2)])
def test_a_second_activation_is_fused_if_one_code_does_both(tmp_path, net, x, second, left):
    y = net.add(second, [net.conv(x, 4, activation=RELU)])
    assert len(kinds(cleaned(tmp_path, net, y))) == left


@pytest.mark.parametrize("kind", ["RELU", "MUL"])
@pytest.mark.parametrize("is_output", [True, False])
def test_a_result_that_is_also_read_elsewhere_stays(tmp_path, net, x, kind, is_output):
    y = net.conv(x, 4)
    after = net.times(y, 2) if kind == "MUL" else net.add(kind, [y])
    assert kind in kinds(cleaned(tmp_path, net, after, y if is_output else net.add("TANH", [y])))


def test_a_rule_on_the_removed_tensor_keeps_it_and_one_on_the_result_follows(tmp_path, net, x):
    path = net.save(tmp_path / "m.tflite", net.add("RELU", [net.conv(x, 4, "conv")], name="y"))
    kept = prepare(path, [{"tensor": "conv", "range": [-1, 1]}])
    assert (kinds(kept), refusals(kept)) == (["CONV_2D", "RELU"], {"rule_keeps_tensor"})
    assert kinds(prepare(path, [{"tensor": "y", "mode": "int16x8"}])) == ["CONV_2D"]


def test_the_only_stored_range_is_not_removed(tmp_path, net, x):
    y = net.add("RELU", [net.ranged(net.conv(x, 4), -1, 1)])
    assert kinds(cleaned(tmp_path, net, y)) == ["CONV_2D", "RELU"]


@pytest.mark.parametrize("shape", [(), (4,), (1, 1, 1, 4)])
@pytest.mark.parametrize("kind", LAYERS)
def test_arithmetic_on_both_sides_of_a_layer_is_folded(tmp_path, net, x, kind, shape):
    y = LAYERS[kind](net, net.arithmetic("DIV", x, net.factors(shape)))
    y = net.arithmetic("MUL", y, -net.factors(shape), constant_first=True)
    y = net.arithmetic("ADD", y, net.factors(shape) / 4)
    y = net.arithmetic("SUB", y, net.factors(shape) / 4, constant_first=True)
    y = net.arithmetic("SUB", y, net.factors(shape) / 4, 0 if kind == "TRANSPOSE_CONV" else RELU)
    assert kinds(cleaned(tmp_path, net, y)) == [kind]


UNEVEN = [100, 1, 0.01, 1]


@pytest.mark.parametrize(
    "model",
    [
        lambda net, x: net.dense(net.times(x, UNEVEN), 4),
        lambda net, x: net.times(net.dense(x, 4), UNEVEN),
        lambda net, x: net.conv(net.arithmetic("SUB", x, 0.5), 4),
        lambda net, x: net.arithmetic("ADD", net.dense(x, 4), 1000),
        lambda net, x: net.times(net.conv(x, 4, activation=RELU), -2),
        lambda net, x: net.times(net.conv(x, 4), net.factors((6, 1))),
        lambda net, x: net.softmax(net.arithmetic("ADD", net.conv(x, 4), [0, 0, 0, -np.inf])),
        lambda net, x: net.times(net.conv(x, 4), 1e6),
    ],
    ids=["uneven in", "uneven out", "centring", "offset", "relu", "by row", "mask", "huge"],
)
def test_arithmetic_that_must_stay(tmp_path, net, x, model):
    y = model(net, x)
    assert kinds(cleaned(tmp_path, net, y)) == [each.kind for each in net.operators]


@pytest.mark.parametrize(("per_channel", "left"), [(True, 1), (False, 2)])
def test_uneven_batch_normalization_needs_a_scale_a_channel(tmp_path, net, x, per_channel, left):
    y = net.arithmetic("MUL", net.conv(x, 4), UNEVEN, RELU)
    assert len(kinds(cleaned(tmp_path, net, y, mode="int8", per_channel=per_channel))) == left


def test_shared_weights_are_not_copied(tmp_path, net, x):
    weights = net.weights((4, 4))
    y = net.dense_with(net.times(net.dense_with(x, weights), 2), weights)
    assert "MUL" in kinds(cleaned(tmp_path, net, y))


@pytest.mark.parametrize("kind", ["CONV_2D", "DEPTHWISE_CONV_2D"])
@pytest.mark.parametrize(("stride", "dilation"), [(1, 1), (2, 1), (1, 2)])
def test_padding_is_folded_exactly_where_it_equals_same(tmp_path, kind, stride, dilation):
    folded = set()
    for size, before, after in itertools.product((6, 7), range(3), range(3)):
        net = Untidy()
        padded = net.pad(net.input((1, size, size, 2)), [(0, 0), *[(before, after)] * 2, (0, 0)])
        y = net.window(kind, padded, 3, stride, dilation, VALID)
        if "PAD" not in kinds(cleaned(tmp_path, net, y, remove_redundant=False)):
            folded.add((size, before, after))
    strided = {(6, 0, 1), (6, 0, 2), (7, 1, 1), (7, 1, 2)}
    assert folded == (strided if stride == 2 else {(n, dilation, dilation) for n in (6, 7)})


@pytest.mark.parametrize(
    ("shape", "stride", "padding", "stays"),
    [((1, -1, -1, 2), 1, VALID, False), ((1, -1, -1, 2), 2, VALID, True), (IMAGE, 1, SAME, True)],
)
def test_padding_with_free_sizes_or_more_padding(tmp_path, net, shape, stride, padding, stays):
    padded = net.pad(net.input(shape), [(0, 0), (1, 1), (1, 1), (0, 0)])
    y = net.window("CONV_2D", padded, 3, stride, padding=padding)
    assert ("PAD" in kinds(cleaned(tmp_path, net, y))) == stays


@pytest.mark.parametrize(("divisor", "kind"), [([2, -3, 4, 1e-3], "MUL"), ([2, 3e38, 1, 1], "DIV")])
def test_division_by_a_constant(tmp_path, net, x, divisor, kind):
    assert kinds(cleaned(tmp_path, net, net.arithmetic("DIV", x, divisor, RELU))) == [kind]


def test_division_by_zero_or_of_a_constant_stays(tmp_path, net, x):
    y = net.arithmetic("DIV", net.arithmetic("DIV", x, [1, 0, 1, 1]), 2, constant_first=True)
    assert kinds(prepare(net.save(tmp_path / "m.tflite", y))) == ["DIV", "DIV"]


NEGATIVE_HALVES = {
    "neg": lambda net, x: net.add("RELU", [net.add("NEG", [x])]),
    "times -1": lambda net, x: net.arithmetic("MUL", x, -1, RELU),
    "minimum": lambda net, x: net.add("MINIMUM", [x, net.constant(0)]),
    "abs": lambda net, x: net.times(net.add("SUB", [x, net.add("ABS", [x])]), 0.5),
}


@pytest.mark.parametrize("total", ["ADD", "SUB"])
@pytest.mark.parametrize("form", NEGATIVE_HALVES)
def test_a_prelu_of_basic_operators(tmp_path, net, x, form, total):
    negative = net.times(NEGATIVE_HALVES[form](net, x), net.random.normal(size=(1, 1, 4)))
    y = net.add(total, [net.add("RELU", [x]), negative])
    assert kinds(cleaned(tmp_path, net, y)) == ["PRELU"]


@pytest.mark.parametrize("fault", ["other input", "half is read", "reversed"])
def test_what_only_looks_like_a_prelu(tmp_path, net, x, fault):
    half = NEGATIVE_HALVES["neg"](net, net.input(IMAGE) if fault == "other input" else x)
    terms = [net.add("RELU", [x]), net.times(half, net.factors(4))]
    y = net.add("SUB", terms[::-1] if fault == "reversed" else terms)
    outputs = [y, half] if fault == "half is read" else [y]
    assert "PRELU" not in kinds(cleaned(tmp_path, net, *outputs))


@needs_shared
@pytest.mark.parametrize("case", ["normalizes_inside", "prelu_as_neg"])
def test_cases_that_were_partly_float_pass_strict(tmp_path, case):
    data = dict(np.load(CASES / f"{case}.npz"))
    result = quantize(CASES / f"{case}.tflite", data, to=tmp_path / "q.tflite", strict=True)
    assert result.float_kinds == []
    assert result.sqnr() > 25


@pytest.mark.parametrize(
    ("padding", "size", "shape"),
    [(1, 2, (1, 12, 18, 5)), (1, 3, (1, 12, 18, 5)), (2, 3, (1, 13, 18, 5))],
)
def test_mediapipes_transposed_convolution(tmp_path, net, x, padding, size, shape):
    inputs = [x, net.weights((5, size, 3, 4)), net.weights((5,))]
    options = Tensor.constant("", "", np.frombuffer(struct.pack("<3i", padding, 3, 2), np.uint8))
    name = "Convolution2DTransposeBias"
    y = net.add("CUSTOM", inputs, shape, custom_name=name, custom_options=options.data)
    source, target, data = net.save(tmp_path / "m.tflite", y), tmp_path / "t.tflite", net.samples(2)
    write_model(prepare(source).graph, target)
    assert litert.operator_kinds(target) == ["TRANSPOSE_CONV"]
    for kernels in litert.KERNELS:  # Only XNNPACK has the custom operator.
        assert litert.sqnr(litert.run(source, data)[0], litert.run(target, data, kernels)[0]) > 100


def test_a_branch_is_cleaned_too(tmp_path, net, x):
    yes, no = Untidy(1), Untidy(2)
    taken = yes.add("RELU", [yes.times(yes.conv(yes.like(net, x), 4), 2)])
    others = [yes.subgraph(taken), no.subgraph(no.add("TANH", [no.like(net, x)]))]
    y = net.branch(net.constant([True], dtype="bool"), [x], 1, 2)
    assert kinds(cleaned(tmp_path, net, y, others=others)) == ["IF", "CONV_2D", "TANH"]
