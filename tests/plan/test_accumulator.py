"""Long sums, which overflow a 32-bit accumulator unless the plan makes room."""

import numpy as np
import pytest

from quantlens.graph import Table
from support.models import Net
from support.quantizing import measured, quantize

TERMS = 150_528


def one_signed(net, shape):
    return net.constant(net.random.uniform(0.9, 1, shape), "w")


def dense(net):
    return net.dense_with(net.input((1, TERMS), "x"), one_signed(net, (2, TERMS)))


def convolution(net):
    inputs = [
        net.input((1, 7, 7, 3072), "x"),
        one_signed(net, (2, 7, 7, 3072)),
        net.constant([0, 0]),
    ]
    options = Table("Conv2DOptions", {"padding": 1, "strideW": 1, "strideH": 1})
    return net.add("CONV_2D", inputs, (1, 1, 1, 2), options)


def matrix_product(net):
    inputs = [net.input((1, 1, TERMS), "x"), one_signed(net, (TERMS, 2))]
    return net.add("BATCH_MATMUL", inputs, (1, 1, 2), Table("BatchMatMulOptions", {}))


def bright(net):
    shape = net.shape(net.inputs[0])
    return np.stack([net.random.uniform(low, low + 0.1, shape) for low in (0.9, 0.5, 0.0)])


@pytest.mark.parametrize(
    ("layer", "mode"),
    [
        *((dense, mode) for mode in ("int8", "uint8")),
        (convolution, "int8"),
        (matrix_product, "int8"),
    ],
)
def test_weights_of_one_sign_get_a_scale_at_which_their_sum_fits(layer, mode, tmp_path):
    net = Net()
    result = quantize(measured(tmp_path, net, layer(net), x=bright(net)), mode=mode)
    assert "widened_for_sum" in result.codes("w") and result.sqnr() >= 35


@pytest.mark.parametrize("layer", [dense, convolution])
def test_long_rows_of_one_sign_are_kept_from_the_hybrid_kernels(layer, tmp_path):
    net = Net()
    result = quantize(measured(tmp_path, net, layer(net), x=bright(net)), mode="dynamic")
    assert result.row("w").type == "int8" and result.sqnr() >= 35


def test_a_hybrid_layer_has_room_for_inputs_that_match_the_signs_of_its_weights(tmp_path):
    net = Net()
    signs = net.random.choice([-1.0, 1.0], (2, 2 * TERMS))
    output = net.dense_with(net.input((1, 2 * TERMS), "x"), net.constant(signs, "w"))
    result = quantize(measured(tmp_path, net, output, x=signs), mode="dynamic")
    assert "widened_for_sum" in result.codes("w") and result.sqnr() >= 30


def test_ordinary_weights_of_a_long_row_keep_their_scale(tmp_path):
    net = Net()
    output = net.dense(net.input((1, TERMS), "x"), 2, "y")
    assert "widened_for_sum" not in quantize(measured(tmp_path, net, output, x=bright(net))).codes(
        "y/w"
    )


def test_a_long_product_of_two_activations_stays_float(tmp_path):
    net = Net()
    x = net.input((1, 1, 40_000), "x")
    output = net.add(
        "BATCH_MATMUL", [x, x], (1, 1, 1), Table("BatchMatMulOptions", {"adjY": True}), "y"
    )
    result = quantize(measured(tmp_path, net, output, x=bright(net)))
    assert result.row("y").reason.code == "sum_overflows" and result.sqnr() >= 35


@pytest.mark.parametrize(("kind", "terms"), [("MEAN", 9_000_000), ("L2_NORMALIZATION", 40_000)])
def test_a_long_reduction_stays_float(kind, terms, tmp_path):
    net = Net()
    x = net.input((1, terms), "x")
    if kind == "MEAN":
        output = net.add(kind, [x, net.indices([1])], (1,), Table("ReducerOptions", {}), "y")
    else:
        output = net.add(kind, [x], name="y")
    result = quantize(net.save(tmp_path / "model.tflite", output), default_range=(0, 1))
    assert "could overflow" in result.row("y").reason.message
