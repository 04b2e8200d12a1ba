"""Weights that a model works out from constants are stored, so that every mode reaches them."""

import numpy as np
import pytest

from quantlens.graph import Table
from support.models import Net
from support.quantizing import measured, quantize

SHAPE = (32, 64)


def halves(net):
    stored = net.constant(net.random.normal(size=SHAPE[::-1]), dtype="float16")
    return net.add("TRANSPOSE", [net.add("DEQUANTIZE", [stored]), net.indices([1, 0])], SHAPE)


def strided(net):
    bounds = map(net.indices, ([1, 0, 0], [2, 0, 128], [1, 1, 2]))
    options = Table("StridedSliceOptions", {"shrinkAxisMask": 1, "endMask": 2})
    return net.add("STRIDED_SLICE", [net.weights((2, 32, 128)), *bounds], SHAPE, options)


FORMS = {
    "transposed": lambda net: net.add(
        "TRANSPOSE", [net.weights(SHAPE[::-1]), net.indices([1, 0])], SHAPE
    ),
    "reshaped and scaled": lambda net: net.times(
        net.reshape(net.weights((32, 8, 8)), SHAPE), np.linspace(1, 2, 64)
    ),
    "joined": lambda net: net.concat([net.weights((32, 32)), net.weights((32, 32))]),
    "sliced": lambda net: net.add(
        "SLICE", [net.weights((64, 64)), net.indices([32, 0]), net.indices([-1, 64])], SHAPE
    ),
    "strided": strided,
    "float16 and transposed": halves,
}


@pytest.mark.parametrize("form", FORMS)
def test_computed_weights_are_folded(form, tmp_path):
    net = Net()
    workspace = measured(tmp_path, net, net.dense_with(net.input((1, 64), "x"), FORMS[form](net)))
    unchanged = quantize(workspace, mode="float")
    assert unchanged.kinds == ["FULLY_CONNECTED"] and unchanged.sqnr() >= 100
    assert quantize(workspace, mode="dynamic").operand("FULLY_CONNECTED", 1).dtype == "int8"
    assert quantize(workspace, weight_bits=4).operand("FULLY_CONNECTED", 1).dtype == "int4"


def test_weights_that_depend_on_an_input_say_that_they_are_not_4_bits(tmp_path):
    net = Net()
    weights = net.add("MUL", [net.weights(SHAPE), net.input((1, 64), "style")], name="w")
    result = quantize(
        measured(tmp_path, net, net.dense_with(net.input((1, 64), "x"), weights)), weight_bits=4
    )
    assert "not_stored_as_floats" in result.codes("w")
