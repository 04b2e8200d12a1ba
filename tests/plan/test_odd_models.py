"""Models that LiteRT runs, but that no converter would write."""

from dataclasses import replace

import numpy as np
import pytest

from quantlens._util.errors import InputError
from quantlens.graph import Table
from quantlens.workspace import Workspace
from support.models import Net
from support.quantizing import measured, quantize, recipe_of


def restated(net, id, **fields):
    net.tensors[id] = replace(net.tensors[id], **fields)


def test_a_bias_that_is_a_column(tmp_path):
    net = Net()
    bias = net.weights((8, 1))
    output = net.dense_with(net.input((1, 16), "x"), net.weights((8, 16)), bias)
    result = quantize(measured(tmp_path, net, output))
    assert result.operand("FULLY_CONNECTED", 2).params.axis == 0
    assert result.all_layers_integer and result.sqnr() >= 33


@pytest.mark.parametrize(
    "stale",
    [{"shape": (1, 4, 4, 0)}, {"shape": (1, 4, 4, 3)}, {"shape": ()}, {"shape_signature": (-1,)}],
)
def test_a_stale_shape_between_two_convolutions(stale, tmp_path):
    net = Net()
    between = net.conv(net.input((1, 4, 4, 2), "x"), 8)
    options = Table("DepthwiseConv2DOptions", {"strideW": 1, "strideH": 1, "depthMultiplier": 1})
    inputs = [between, net.weights((1, 3, 3, 8), scale=0.3), net.weights((8,))]
    output = net.add("DEPTHWISE_CONV_2D", inputs, options=options)
    restated(net, between, **stale)
    result = quantize(measured(tmp_path, net, output), equalize_channels=True)
    assert result.all_layers_integer and result.sqnr() >= 28


def test_computed_weights_with_no_shape_cannot_be_given_a_bias(tmp_path):
    net = Net()
    weights = net.add("TANH", [net.input((4, 8), "w")])
    output = net.dense_with(net.input((1, 8), "x"), weights, name="y")
    restated(net, weights, shape=())
    result = quantize(measured(tmp_path, net, output), mode="int16x8")
    assert result.row("y").reason.code == "operand_not_constant"
    assert result.sqnr() >= 33


def test_an_input_that_is_a_constant(tmp_path):
    net = Net()
    x, addend = net.input((1, 8), "x"), net.weights((1, 8))
    net.inputs.append(addend)
    path = net.save(tmp_path / "model.tflite", net.add("ADD", [x, addend]))
    result = quantize(path, input_type="int8", default_range=(-4, 4))
    assert [each.dtype for each in result.inputs] == ["int8", "int8"]
    assert result.kinds == ["ADD", "DEQUANTIZE"]


def test_a_vast_batch_is_not_filled_with_repeats(tmp_path):
    net = Net()
    path = net.save(tmp_path / "model.tflite", net.add("RELU", [net.input((1 << 20, 2048), "x")]))
    with pytest.raises(InputError, match="cannot fill the input 'x'"):
        Workspace(path, {"x": np.zeros((4, 2048))}).snapshot(recipe_of())
