"""A layer as matrices gives what LiteRT's kernel gives."""

import numpy as np
import pytest

from quantlens.graph import Table
from quantlens.ops.linear import as_linear
from support import litert
from support.models import Net


def convolution(net, kind, weights, padding, stride, dilation):
    x = net.input((1, 9, 8, 6), "x")
    channels = weights[3] if kind == "DEPTHWISE_CONV_2D" else weights[0]
    reach = [(size - 1) * dilation * padding for size in weights[1:3]]
    height, width = (-(-(size - lost) // stride) for size, lost in zip((9, 8), reach, strict=True))
    fields = {"padding": padding, "strideH": stride, "strideW": stride, "depthMultiplier": 2}
    fields |= {"dilationHFactor": dilation, "dilationWFactor": dilation}
    table = Table("Conv2DOptions" if kind == "CONV_2D" else "DepthwiseConv2DOptions", fields)
    inputs = [x, net.weights(weights), net.constant(np.zeros(channels))]
    return net.add(kind, inputs, (1, height, width, channels), table)


def assert_matches_kernel(net, output, tmp_path):
    graph, data = net.graph(output), net.samples(1)
    layer, x = net.operators[-1], data["x"][0]
    linear, weights = as_linear(layer, graph), graph.tensors[layer.inputs[1]].values()
    patches = linear.patches(x, np.arange(linear.patch_count(x.shape)))
    expected = litert.run(net.save(tmp_path / "model.tflite", output), data)[0]

    products = (patches @ linear.matrices(weights).mT).swapaxes(0, 1)
    np.testing.assert_allclose(products.reshape(expected.shape), expected, atol=1e-5)
    np.testing.assert_array_equal(linear.weights(linear.matrices(weights)), weights)
    flat = np.broadcast_to(x.reshape(-1, x.shape[-1])[0], x.shape)
    mean = linear.patches(flat, np.arange(linear.patch_count(x.shape))).mean(1)
    np.testing.assert_allclose(
        linear.mean_patch(flat.reshape(-1, x.shape[-1])[0], x.shape), mean, atol=1e-5
    )


@pytest.mark.parametrize(
    ("padding", "stride", "dilation"), [(0, 1, 1), (0, 2, 1), (1, 2, 1), (0, 1, 2), (1, 1, 2)]
)
@pytest.mark.parametrize(
    ("kind", "weights"),
    [("CONV_2D", (4, 3, 2, 6)), ("CONV_2D", (4, 3, 3, 3)), ("DEPTHWISE_CONV_2D", (1, 3, 2, 12))],
)
def test_convolutions(kind, weights, padding, stride, dilation, tmp_path):
    net = Net()
    assert_matches_kernel(net, convolution(net, kind, weights, padding, stride, dilation), tmp_path)


@pytest.mark.parametrize("transposed", [False, True])
def test_matrix_product(transposed, tmp_path):
    net = Net()
    inputs = [net.input((1, 5, 6), "x"), net.weights((1, 4, 6) if transposed else (1, 6, 4))]
    options = Table("BatchMatMulOptions", {"adjY": transposed})
    assert_matches_kernel(net, net.add("BATCH_MATMUL", inputs, (1, 5, 4), options), tmp_path)
