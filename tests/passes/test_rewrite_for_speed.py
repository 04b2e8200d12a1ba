"""Operators that LiteRT runs slowly in 8 bits."""

import pytest

from support.cleaning import Untidy, cleaned
from support.lstm import kinds, prepare
from support.quantizing import measured, opened, quantize

IMAGE = (1, 32, 24, 6)
SLOW = {
    "RELU": lambda net, x: net.add("RELU", [x], name="y"),
    "RELU6": lambda net, x: net.add("RELU6", [x], name="y"),
    "HARD_SWISH": lambda net, x: net.add("HARD_SWISH", [x], name="y"),
    "PRELU": lambda net, x: net.add("PRELU", [x, net.weights((1, 1, 6), scale=0.5)], name="y"),
    "PAD": lambda net, x: net.pad(x, [(0, 0), (1, 0), (2, 1), (0, 0)], name="y"),
    "TRANSPOSE_CONV": lambda net, x: net.up(x, 3, 2, 2, "y"),
}
FAST = {"ADD", "SUB", "MUL", "RESHAPE", "PAD", "CONV_2D", "DEPTH_TO_SPACE"}


@pytest.fixture
def net():
    return Untidy()


@pytest.mark.parametrize("kind", SLOW)
def test_the_faster_form_is_equal(tmp_path, net, kind):
    prepared = cleaned(tmp_path, net, SLOW[kind](net, net.input(IMAGE)), mode="int8")
    assert kinds(prepared) != [kind]
    assert FAST.issuperset(kinds(prepared))


@pytest.mark.parametrize("kind", SLOW)
def test_it_quantizes_nearly_as_well(tmp_path, net, kind):
    workspace = measured(tmp_path, net, SLOW[kind](net, net.input(IMAGE, "x")))
    slow = quantize(workspace, effort="fast", rewrite_for_speed=False).sqnr()
    fast = quantize(workspace, effort="fast")
    assert (fast.float_kinds, "made_faster" in fast.codes("y")) == ([], True)
    assert fast.sqnr() > slow - 3


@pytest.mark.parametrize("kind", SLOW)
def test_stored_ranges_are_enough(tmp_path, net, kind):
    y = SLOW[kind](net, net.ranged(net.input(IMAGE, "x"), -5, 5))
    result = quantize(opened(tmp_path, net, net.ranged(y, -5, 5)))
    assert result.float_kinds == []
    assert result.sqnr(net.samples(2)) > 28


@pytest.mark.parametrize(
    ("size", "stride", "bias", "is_rewritten"),
    [(3, 4, True, True), (3, 3, False, True), (3, 2, True, False), (1, 2, True, False)],
)
def test_windows_must_not_overlap_or_be_mostly_empty(
    tmp_path, net, size, stride, bias, is_rewritten
):
    y = net.up(net.input(IMAGE), 3, size, stride, bias=bias)
    assert ("DEPTH_TO_SPACE" in kinds(cleaned(tmp_path, net, y, mode="int8"))) == is_rewritten


@pytest.mark.parametrize(
    "recipe",
    [
        {"mode": "dynamic"},
        {"mode": "int16x8"},
        {"mode": "int8", "target": "tflm"},
        {"mode": "int8", "rules": [{"tensor": "y", "mode": "float"}]},
        {"mode": "int8", "rules": [{"tensor": "y", "range": [-1, 1]}]},
        {"mode": "int8", "rules": [{"op": "PRELU", "mode": "int8"}]},
    ],
)
def test_recipes_that_keep_the_operator(tmp_path, net, recipe):
    path = net.save(tmp_path / "model.tflite", SLOW["PRELU"](net, net.input(IMAGE)))
    assert kinds(prepare(path, **recipe)) == ["PRELU"]


def test_a_small_operator_stays(tmp_path, net):
    y = SLOW["HARD_SWISH"](net, net.input((1, 4, 4, 6)))
    assert kinds(cleaned(tmp_path, net, y, mode="int8")) == ["HARD_SWISH"]
