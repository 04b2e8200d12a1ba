"""The options and shapes that converters write, beyond the plain use of each row."""

import numpy as np
import pytest

from quantlens.graph import Table
from support.models import Net
from support.quantizing import measured, quantize

VALID, RELU6 = 1, 3
RECIPES = [
    {"mode": mode, "per_channel": per_channel, "weight_bits": bits, "min_elements": 0}
    for mode in ("int8", "int16x8", "dynamic", "weight_only")
    for per_channel in (True, False)
    for bits in (8, 4)
] + [{"mode": "uint8"}, {"mode": "float16"}]


def layer(kind, table, input, weights, output, channels=None, values=None, version=1, **fields):
    def build(net):
        x = net.input(input, "x")
        stored = net.weights(weights, scale=0.3)
        if values:
            stored = net.constant(values(net.random.normal(size=weights)))
        operands = [net.indices(output), stored, x] if kind == "TRANSPOSE_CONV" else [x, stored]
        operands += [net.weights((channels,), scale=0.2)] if channels else []
        options = Table(f"{table}Options", {"strideW": 1, "strideH": 1} | fields)
        return net.add(kind, operands, output, options, version=version)

    return build


def conv(weights, output=None, input=(1, 6, 6, 8), **fields):
    output = output or (*input[:3], weights[0])
    return layer("CONV_2D", "Conv2D", input, weights, output, weights[0], **fields)


def depthwise(channels, inputs=8, **fields):
    shapes = (1, 6, 6, inputs), (1, 3, 3, channels), (1, 6, 6, channels)
    fields["depthMultiplier"] = channels // inputs
    return layer("DEPTHWISE_CONV_2D", "DepthwiseConv2D", *shapes, channels, **fields)


def dense(*shapes, **fields):
    return layer("FULLY_CONNECTED", "FullyConnected", *shapes, **fields)


def matmul(*shapes, **fields):
    return layer("BATCH_MATMUL", "BatchMatMul", *shapes, **fields)


def transposed(*bias, **fields):
    shapes = (1, 3, 3, 8), (4, 3, 3, 8), (1, 6, 6, 4)
    return layer("TRANSPOSE_CONV", "TransposeConv", *shapes, *bias, strideW=2, strideH=2, **fields)


def one_live_channel(weights):
    weights[1:] = 0
    return weights


LAYERS = {
    "dilated": conv((4, 3, 3, 8), dilationWFactor=2, dilationHFactor=2),
    "strided": conv((4, 3, 3, 8), (1, 2, 2, 4), strideW=2, strideH=2, padding=VALID),
    "grouped": conv((4, 3, 3, 4), version=6),
    "pointwise, batch of 2": conv((5, 1, 1, 8), input=(2, 6, 6, 8)),
    "one filter, odd size": conv((1, 3, 3, 3), input=(1, 6, 6, 3)),
    "equal scales": conv((4, 3, 3, 8), values=np.sign),
    "equal scales, grouped": conv((4, 3, 3, 4), values=np.sign, version=6),
    "one live channel": conv((4, 3, 3, 8), values=one_live_channel),
    "depthwise, multiplied": depthwise(16),
    "depthwise, dilated": depthwise(8, dilationWFactor=2, dilationHFactor=2, version=2),
    "depthwise, one channel": depthwise(1, 1),
    "depthwise, equal scales": depthwise(8, values=np.sign),
    "dense, odd sizes": dense((3, 7), (5, 7), (3, 5), 5),
    "dense, flattening": dense((1, 2, 4, 4), (6, 32), (1, 6)),
    "dense, one unit": dense((8, 32), (1, 32), (8, 1), 1),
    "dense, equal scales": dense((1, 32), (8, 32), (1, 8), 8, values=np.sign),
    "transposed, no bias": transposed(),
    "transposed, equal scales": transposed(4, values=np.sign, version=3),
    "transposed, activation": transposed(4, fusedActivationFunction=RELU6, version=4),
    "matmul, adjoint": matmul((2, 5, 16), (8, 16), (2, 5, 8), adjY=True),
    "matmul, adjoint input": matmul((2, 16, 5), (16, 8), (2, 5, 8), adjX=True),
    "matmul, batched": matmul((3, 5, 16), (3, 16, 8), (3, 5, 8)),
    "matmul, batched adjoint": matmul((3, 5, 16), (3, 8, 16), (3, 5, 8), adjY=True),
    "matmul, broadcast": matmul((1, 5, 16), (3, 16, 8), (3, 5, 8)),
}


@pytest.mark.parametrize("name", LAYERS)
def test_layer(name, tmp_path):
    net = Net()
    workspace = measured(tmp_path, net, LAYERS[name](net))
    for settings in RECIPES:
        result = quantize(workspace, **settings)
        assert result.snapshot.summary.quantized or settings["mode"] == "uint8", settings
        assert result.sqnr() >= (10 if settings.get("weight_bits") == 4 else 28), settings


def test_arithmetic_broadcasts_over_five_axes(tmp_path):
    net = Net()
    x, y = net.input((2, 3, 2, 3, 4), "x"), net.input((2, 1, 2, 1, 4), "y")
    outputs = [net.add(kind, [x, y]) for kind in ("ADD", "SUB", "MUL", "MAXIMUM", "MINIMUM")]
    for kind in "MEAN", "SUM", "REDUCE_MAX":
        options = Table("ReducerOptions", {"keepDims": True})
        outputs.append(net.add(kind, [x, net.indices([1, -2])], net.shape(y), options))
    outputs.append(net.add("PAD", [x, net.indices([[0, 0]] * 4 + [[1, 1]])], (2, 3, 2, 3, 6)))
    workspace = measured(tmp_path, net, *outputs, net.softmax(x))
    for mode in "int8", "uint8", "int16x8":
        result = quantize(workspace, mode=mode)
        assert not result.float_kinds
        assert result.sqnr() >= 25, mode


def test_activations_and_resizing_with_unusual_options(tmp_path):
    net = Net()
    x = net.input((1, 5, 5, 4), "x")
    outputs = [
        net.add("LEAKY_RELU", [x], options=Table("LeakyReluOptions", {"alpha": alpha}))
        for alpha in (0.0, 0.001, -0.5, 3.0)
    ]
    outputs.append(net.add("GELU", [x], options=Table("GeluOptions", {"approximate": True})))
    for kind, table in ("BILINEAR", "Bilinear"), ("NEAREST_NEIGHBOR", "NearestNeighbor"):
        for flag in "alignCorners", "halfPixelCenters":
            options = Table(f"Resize{table}Options", {flag: True})
            operands = [x, net.indices([12, 7])]
            outputs.append(net.add(f"RESIZE_{kind}", operands, (1, 12, 7, 4), options, version=3))
    for kind in "Add", "Sub", "Mul":
        options = Table(f"{kind}Options", {"fusedActivationFunction": RELU6})
        outputs.append(net.add(kind.upper(), [net.constant(2.0), x], net.shape(x), options))
    workspace = measured(tmp_path, net, *outputs)
    for mode in "int8", "uint8", "int16x8":
        assert quantize(workspace, mode=mode).sqnr() >= 28, mode
