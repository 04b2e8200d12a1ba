"""Models that arrive quantized, wholly or partly, are never quantized twice."""

import numpy as np
import pytest

from quantlens.graph import Params
from quantlens.recipe.settings import MODES
from quantlens.workspace import Workspace
from support.models import Net, classifier, peephole_lstm
from support.quantizing import measured, quantize

FIRST = [
    *({"mode": mode} for mode in MODES if mode != "float"),
    {"mode": "int8", "input_type": "uint8", "output_type": "int8"},
    {"mode": "int8", "rules": [{"op": "FULLY_CONNECTED", "mode": "float"}]},
    {"mode": "dynamic", "weight_bits": 4, "block_size": 32},
    {"mode": "weight_only", "weight_bits": 4},
]


def integer_weights(graph):
    tensors = (tensor for tensor in graph.tensors.values() if tensor.data and tensor.is_quantized)
    return {(tensor.encoding, tensor.data.read().tobytes()) for tensor in tensors}


@pytest.fixture(scope="module", params=[classifier, peephole_lstm])
def original(request, tmp_path_factory):
    return Workspace(*request.param(tmp_path_factory.mktemp("original") / "model.tflite"))


@pytest.mark.parametrize("first", FIRST, ids=str)
def test_an_export_can_be_quantized_again_in_every_mode(first, original, tmp_path):
    once = quantize(original, to=tmp_path / "once.tflite", min_elements=0, **first)
    workspace = Workspace(once.path, once.data)
    for mode in MODES:
        twice = quantize(workspace, mode=mode, min_elements=0)
        assert integer_weights(once.graph) <= integer_weights(twice.graph), mode
        assert twice.sqnr() >= 25, mode
        if not once.float_kinds and once.all_layers_integer:
            assert twice.kinds == once.kinds and twice.sqnr() == np.inf, mode
        if mode == "int8" and first == {"mode": "float16"}:
            assert twice.all_layers_integer


@pytest.mark.parametrize("first", ["dynamic", "weight_only"])
def test_integer_weights_in_a_float_model_serve_the_integer_kernels(first, tmp_path):
    path, data = classifier(tmp_path / "model.tflite")
    once = quantize(path, to=tmp_path / "once.tflite", mode=first, min_elements=0)
    twice = quantize(once.path, data)
    assert twice.all_layers_integer and twice.kinds.count("DEQUANTIZE") == 1
    assert twice.row("middle/w").status == "already_quantized"


def faked(net, x, params):
    stored = net.tensor(net.shape(x), dtype="int8", params=params)
    net.operator("QUANTIZE", [x], [stored])
    return net.add("DEQUANTIZE", [stored], version=2)


def test_trained_ranges_and_weights_are_kept_with_no_data(tmp_path):
    net = Net()
    before, after = Params.of(0.03, 5), Params.of(0.04, -7)
    scales = Params(np.linspace(0.002, 0.003, 8, dtype=np.float32), np.zeros(8, np.int64))
    stored = net.constant(net.random.integers(-127, 128, (8, 16)), "w", "int8", params=scales)
    weights = net.add("DEQUANTIZE", [stored], version=5)
    x = faked(net, net.input((1, 16), "x"), before)
    output = faked(net, net.dense_with(x, weights, net.weights((8,))), after)
    result = quantize(net.save(tmp_path / "model.tflite", output))
    assert result.kinds == ["QUANTIZE", "FULLY_CONNECTED", "DEQUANTIZE"]
    assert [result.operand("FULLY_CONNECTED", slot).params for slot in (0, 1)] == [before, scales]
    assert result.result("FULLY_CONNECTED").params == after
    assert result.row("w").status == "already_quantized"
    assert result.sqnr(net.samples()) >= 35


@pytest.mark.parametrize("channels", [1, 8])
def test_float_weights_behind_a_quantize_get_its_parameters(channels, tmp_path):
    net = Net()
    scales = Params(
        np.linspace(0.02, 0.1, channels, dtype=np.float32), np.zeros(channels, np.int64)
    )
    weights = faked(net, net.weights((8, 16)), scales)
    output = net.dense_with(net.input((1, 16), "x"), weights, net.weights((8,)))
    result = quantize(measured(tmp_path, net, output))
    assert result.all_layers_integer
    assert result.operand("FULLY_CONNECTED", 1).params == scales
    assert result.sqnr() >= 35


def test_weights_with_a_zero_point_keep_their_layer_as_it_is(tmp_path):
    net = Net()
    values = net.random.integers(-128, 128, (8, 16))
    stored = net.constant(values, "w", "int8", params=Params.of(0.01, 9))
    output = net.dense_with(net.input((1, 16), "x"), net.add("DEQUANTIZE", [stored]), name="y")
    result = quantize(measured(tmp_path, net, output))
    assert result.row("y").reason.code == "unfit_integer_weights"
    assert result.sqnr() == np.inf
