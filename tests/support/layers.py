"""Layers with the options and shapes that converters write. Each builds on a `Net` of its own."""

import numpy as np

from quantlens.graph import Table

VALID, RELU6 = 1, 3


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
    "matmul, two batch axes": matmul((2, 3, 10, 16), (16, 8), (2, 3, 10, 8)),
    "matmul, two batch axes, adjoints": matmul(
        (2, 3, 16, 5), (8, 16), (2, 3, 5, 8), adjX=True, adjY=True
    ),
    "matmul, two batch axes in both": matmul((2, 3, 5, 16), (2, 3, 16, 8), (2, 3, 5, 8)),
    "matmul, two batch axes of weights": matmul((5, 16), (2, 3, 16, 8), (2, 3, 5, 8)),
    "matmul, crossed batch axes": matmul((2, 1, 5, 16), (1, 3, 16, 8), (2, 3, 5, 8)),
    "matmul, one batch of weights": matmul((2, 3, 5, 16), (1, 16, 8), (2, 3, 5, 8)),
    "matmul, five axes": matmul((2, 1, 1, 5, 16), (16, 8), (2, 1, 1, 5, 8)),
    "matmul, five axes of weights": matmul((1, 5, 16), (2, 1, 1, 16, 8), (2, 1, 1, 5, 8)),
}
