"""Convolutions over one input channel."""

import random

import pytest

from quantlens.graph import Table
from support.lstm import assert_same_results, kinds, prepare, refusals
from support.models import RELU, Net
from support.quantizing import quantize

SAME, VALID = 0, 1


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.tflite"


@pytest.fixture
def net(path):
    net = Net()
    net.save(path, net.conv(net.conv(net.input((1, 8, 8, 1), "x"), 6, "first", RELU), 4, "second"))
    return net


@pytest.mark.parametrize("seed", range(12))
def test_the_depthwise_convolution_is_equal(path, seed):
    choose, net = random.Random(seed).choice, Net(seed=seed)
    padding, channels, batch = choose([SAME, VALID]), choose([1, 5]), choose([1, 2])
    fields, sizes = {"padding": padding, "fusedActivationFunction": choose([0, RELU])}, []
    for axis, extent in ("H", 3), ("W", 2):
        stride, dilation = choose([(1, 1), (2, 1), (1, 2)])
        fields |= {f"stride{axis}": stride, f"dilation{axis}Factor": dilation}
        sizes.append(-(-(9 - (extent - 1) * dilation * padding) // stride))
    inputs = net.input((batch, 9, 9, 1)), net.weights((channels, 3, 2, 1)), net.weights((channels,))
    output = net.add("CONV_2D", inputs, (batch, *sizes, channels), Table("Conv2DOptions", fields))
    prepared = prepare(net.save(path, output), conv_to_depthwise=True)
    assert kinds(prepared) == ["DEPTHWISE_CONV_2D"]
    assert_same_results(path, prepared)


def test_it_is_off_by_default(net, path):
    assert kinds(prepare(path)) == ["CONV_2D"] * 2


def test_the_result_quantizes_with_a_scale_for_each_channel(net, path):
    result = quantize(path, net.samples(), conv_to_depthwise=True)
    assert result.kinds[1:3] == ["DEPTHWISE_CONV_2D", "CONV_2D"]
    assert result.operand("DEPTHWISE_CONV_2D", 1).params.scale.size == 6
    assert result.row("first/w").became == ["first/w/depthwise"]
    assert result.sqnr() > 30


@pytest.mark.parametrize(
    ("recipe", "code"),
    [
        ({"rules": [{"op": "conv_2d", "mode": "dynamic"}]}, "depthwise_rule"),
        ({"mode": "dynamic", "weight_bits": 4}, "depthwise_no_int4"),
    ],
)
def test_a_recipe_that_would_lose_its_effect(net, path, recipe, code):
    prepared = prepare(path, conv_to_depthwise=True, **recipe)
    assert (kinds(prepared), refusals(prepared)) == (["CONV_2D"] * 2, {code})


def test_computed_weights(path):
    net = Net()
    inputs = net.input((1, 4, 4, 1)), net.input((2, 1, 1, 1)), net.weights((2,))
    options = Table("Conv2DOptions", {"strideW": 1, "strideH": 1})
    net.save(path, net.add("CONV_2D", inputs, (1, 4, 4, 2), options))
    assert refusals(prepare(path, conv_to_depthwise=True)) == {"depthwise_unfit"}
