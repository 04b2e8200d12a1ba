"""dynamic, weight_only and float16: which weights are skipped, and why."""

import numpy as np
import pytest

from quantlens.explain import export_warnings
from quantlens.graph import Table
from support.models import Net, peephole_lstm
from support.quantizing import measured, opened, quantize

MODES = ("dynamic", "weight_only")
PEEPHOLES = ["peephole_i", "peephole_f", "peephole_o"]


def verdict(result, name):
    return result.row(name).status, result.row(name).reason.code


@pytest.mark.parametrize("mode", MODES)
def test_min_elements_is_the_least_that_is_quantized(mode, tmp_path):
    net = Net()
    output = net.dense(net.dense(net.input((1, 32), "x"), 32, "large"), 31, "small")
    workspace = opened(tmp_path, net, output)
    result = quantize(workspace, net.samples(), mode=mode)
    assert verdict(result, "large/w") == ("quantized", "weights_per_channel")
    assert verdict(result, "small/w") == ("skipped", "too_few_elements")
    assert "992" in result.row("small/w").reason.message
    assert result.row("large/b").status == result.row("large").status == "not_applicable"
    assert result.kinds.count("DEQUANTIZE") == (mode == "weight_only")
    assert result.sqnr() >= 35
    ruled = quantize(workspace, rules=[{"tensor": "small/w", "min_elements": 992}], mode=mode)
    assert ruled.row("small/w").status == "quantized"


@pytest.mark.parametrize("mode", MODES)
def test_shared_weights_are_skipped_only_on_request(mode, tmp_path):
    net = Net()
    weights = net.weights((32, 32), "w")
    output = net.dense_with(net.dense_with(net.input((1, 32), "x"), weights), weights)
    workspace = opened(tmp_path, net, output)
    skipped = quantize(workspace, mode=mode, skip_shared_weights=True)
    assert verdict(skipped, "w") == ("skipped", "shared_weights")
    assert export_warnings(skipped.exported)[0].startswith("Nothing is quantized")
    assert quantize(workspace, mode=mode).exported.bytes < 0.6 * skipped.exported.bytes


def test_a_hybrid_operator_takes_all_its_weights_or_none(tmp_path):
    path, data = peephole_lstm(tmp_path / "model.tflite")
    result = quantize(path, mode="dynamic")
    assert verdict(result, "peephole_f") == ("skipped", "too_few_elements")
    assert verdict(result, "input_to_f") == ("skipped", "hybrid_all_or_none")
    assert result.row("input_to_f").reason.caused_by == PEEPHOLES
    everything = quantize(path, mode="dynamic", min_elements=1)
    assert {everything.row(name).type for name in ("input_to_f", *PEEPHOLES)} == {"int8"}
    assert everything.sqnr(data) >= 30
    alone = quantize(path, mode="weight_only")
    assert (alone.row("input_to_f").type, alone.row("peephole_f").type) == ("int8", "float32")
    assert alone.sqnr(data) >= 30


def test_float16_clamps_weights_and_spares_constants_that_it_would_lose(tmp_path):
    net = Net()
    y = net.dense_with(net.input((1, 2), "x"), net.constant([[1e6, 0.1]], "w"))
    y = net.add("ADD", [net.times(y, 0.5), net.constant(1e-12, "epsilon")])
    result = quantize(opened(tmp_path, net, y), mode="float16", fold_arithmetic=False)
    stored = result.graph.stored_form(result.operand("FULLY_CONNECTED", 1).id).values()
    np.testing.assert_array_equal(stored, np.array([[65504, 0.1]], np.float16))
    assert "clamped_to_float16" in result.codes("w")
    assert verdict(result, "epsilon") == ("skipped", "beyond_float16")


def test_float16_weights_are_folded_or_skipped(tmp_path):
    net = Net()
    half = net.constant(net.random.normal(size=(32, 32)), "half", "float16")
    weights = net.add("DEQUANTIZE", [half], name="w", version=3)
    workspace = opened(tmp_path, net, net.dense_with(net.input((1, 32), "x"), weights))
    folded = quantize(workspace, net.samples(), mode="dynamic")
    assert folded.kinds == ["FULLY_CONNECTED"] and folded.sqnr() >= 35
    assert (folded.row("half").status, folded.row("half").became) == ("removed", ["w"])
    kept = quantize(workspace, mode="dynamic", fold_constants=False)
    assert verdict(kept, "half") == ("skipped", "not_float")
    followed = quantize(workspace, rules=[{"tensor": "half", "mode": "float"}], mode="dynamic")
    assert followed.row("w").type == "float32"


@pytest.mark.parametrize("kind", ["FULLY_CONNECTED", "CONV_2D"])
def test_computed_weights(kind, tmp_path):
    net = Net()
    x, weights = net.input((1, 3, 3, 8), "x"), net.add("TANH", [net.input((4, 8), "w")])
    weights = net.add("ADD", [weights, net.constant(0.3)], name="computed")
    if kind == "CONV_2D":
        operands = [x, net.reshape(weights, (4, 1, 1, 8), "filter"), net.weights((4,))]
        options = Table("Conv2DOptions", {"strideW": 1, "strideH": 1})
        output = net.add(kind, operands, (1, 3, 3, 4), options)
    else:
        output = net.dense_with(x, weights, net.weights((4,)))
    workspace = measured(tmp_path, net, output)
    for mode in "int8", "uint8", "int16x8":
        result = quantize(workspace, mode=mode)
        assert result.all_layers_integer and result.sqnr() >= 28, mode
    assert quantize(workspace, mode="dynamic", min_elements=0).sqnr() == np.inf


def test_one_table_for_the_embedding_and_the_logits(tmp_path):
    net = Net()
    table = net.weights((64, 32), "table")
    rows = net.add("GATHER", [table, net.input((3,), "x", "int32")], (3, 32))
    x = net.random.integers(0, 64, (32, 3))
    workspace = measured(tmp_path, net, net.dense_with(rows, table), x=x)
    for mode in "int8", "uint8", "int16x8", *MODES, "float16":
        result = quantize(workspace, mode=mode)
        assert result.row("table").status == "quantized" and result.sqnr() >= 30, mode
        constants = [tensor for tensor in result.graph.tensors.values() if tensor.data]
        assert not any(tensor.is_float for tensor in constants), mode
