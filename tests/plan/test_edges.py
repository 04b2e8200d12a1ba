"""The types, names and order of a model's inputs and outputs."""

import numpy as np
import pytest

from quantlens._util.errors import InputError
from quantlens.graph import Params, Table
from support import litert
from support.models import Net
from support.quantizing import measured, opened, quantize

TYPES = ("float32", "int8", "uint8", "int16")


def described(tensors):
    return [(tensor.name, tensor.dtype) for tensor in tensors]


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """Float and int32 at both ends, and an output that a later layer reads."""
    net = Net()
    b, ids, a = net.input((1, 8), "b"), net.input((2,), "ids", "int32"), net.input((1, 8), "a")
    middle = net.dense(net.add("ADD", [a, b]), 8, "middle")
    outputs = net.dense(middle, 8, "last"), net.reshape(ids, (2, 1), "same"), middle
    ids = net.random.integers(0, 900, (32, 2))
    return measured(tmp_path_factory.mktemp("mixed"), net, *outputs, ids=ids)


@pytest.mark.parametrize("mode", ["int8", "uint8", "int16x8"])
@pytest.mark.parametrize("dtype", TYPES)
def test_names_order_and_signatures_stay(mode, dtype, mixed):
    result = quantize(mixed, mode=mode, input_type=dtype, output_type=dtype)
    assert described(result.inputs) == [("b", dtype), ("ids", "int32"), ("a", dtype)]
    assert described(result.outputs) == [("last", dtype), ("same", "int32"), ("middle", dtype)]
    assert result.graph.signatures == mixed.source.signatures
    assert result.sqnr() >= 30


def test_only_the_output_goes_through_its_conversion(mixed):
    result = quantize(mixed, output_type="uint8")
    written = result.result("FULLY_CONNECTED")
    assert result.operand("FULLY_CONNECTED", 0, nth=1) is written and written.dtype == "int8"
    shifted = Params(written.params.scale, written.params.zero_point + 128)
    assert result.outputs[2].params == shifted


def test_a_rule_sets_one_edge_by_name(mixed):
    rules = [{"tensor": "a", "edge_type": "uint8"}, {"tensor": "middle", "edge_type": "float32"}]
    result = quantize(mixed, rules=rules, output_type="int8")
    assert [each.dtype for each in result.inputs] == ["float32", "int32", "uint8"]
    assert [each.dtype for each in result.outputs] == ["int8", "int32", "float32"]


def test_an_integer_edge_needs_an_integer_mode(mixed):
    with pytest.raises(InputError, match="input_type=int8 needs an integer mode"):
        quantize(mixed, mode="dynamic", input_type="int8")


def test_inserted_final_dequantizes_are_removed(mixed):
    result = quantize(mixed, remove_final_dequantize=True)
    assert "DEQUANTIZE" not in result.kinds
    assert described(result.outputs) == [("last", "int8"), ("same", "int32"), ("middle", "int8")]
    assert result.sqnr() >= 30


def test_an_inserted_dequantize_that_is_also_read_stays(mixed):
    rules = [{"tensor": "last", "mode": "float"}]
    result = quantize(mixed, rules=rules, remove_final_dequantize=True)
    assert [each.dtype for each in result.outputs] == ["float32", "int32", "float32"]


def test_the_models_own_final_dequantizes_are_removed(tmp_path):
    net = Net()
    a, b, c = (net.input((4,), name, "int8", params=Params.of(0.1, 0)) for name in "abc")
    final, read = net.add("DEQUANTIZE", [a], name="final"), net.add("DEQUANTIZE", [b], name="read")
    net.add("DEQUANTIZE", [c], name="dangling")
    workspace = opened(tmp_path, net, final, read, net.add("SIN", [read], name="wave"))
    result = quantize(workspace, net.samples(), mode="float", remove_final_dequantize=True)
    assert result.kinds == ["DEQUANTIZE", "SIN"]
    assert described(result.outputs) == [("a", "int8"), ("read", "float32"), ("wave", "float32")]
    assert not {"final", "dangling"} & {tensor.name for tensor in result.graph.tensors.values()}
    assert result.row("final").status == result.row("dangling").status == "removed"
    assert result.graph.signatures == workspace.source.signatures
    assert quantize(workspace, mode="float").kinds.count("DEQUANTIZE") == 3


def test_inputs_constants_and_one_tensor_twice_as_outputs(tmp_path):
    net = Net()
    x, anchors, _ = (
        net.input((1, 8), "x"),
        net.weights((1, 8), "anchors"),
        net.input((2,), "unread"),
    )
    y = net.add("ADD", [net.dense(x, 8), anchors], name="y")
    workspace = measured(tmp_path, net, y, x, anchors, y)
    for input_type, output_type in zip(TYPES * 2, (*TYPES, *reversed(TYPES)), strict=True):
        result = quantize(workspace, input_type=input_type, output_type=output_type)
        assert described(result.inputs) == [("x", input_type), ("unread", input_type)]
        assert described(result.outputs) == [
            (name, output_type) for name in ("y", "x", "anchors", "y")
        ]
        assert result.sqnr() >= 30
    for mode in "float16", "dynamic":
        assert quantize(workspace, mode=mode, min_elements=0, check=True).sqnr() >= 35


def test_integer_edges_around_float_operators(tmp_path):
    net = Net()
    output = net.add("SIN", [net.dense(net.add("SIN", [net.input((1, 8), "x")]), 8)], name="y")
    result = quantize(measured(tmp_path, net, output), input_type="uint8", output_type="int16")
    assert described(result.inputs + result.outputs) == [("x", "uint8"), ("y", "int16")]
    assert result.sqnr() >= 30


def test_strings_and_empty_tensors_pass_through(tmp_path):
    net = Net()
    words = net.reshape(net.input((1,), "words", "string"), (1, 1))
    output = net.dense(net.concat([net.input((1, 0), "empty"), net.input((1, 8), "x")]), 4, "y")
    workspace = measured(tmp_path, net, words, output, words=np.full((32, 1), "hello"))
    result = quantize(workspace, check=True)
    assert result.all_layers_integer and result.exported.check.sqnr["builtin"]["y"] >= 30


def test_repeated_names_are_told_apart_by_id(tmp_path):
    net = Net()
    first = net.dense(net.input((1, 8), "x"), 8, "same")
    second = net.dense(net.times(first, 50), 8, "same")
    workspace = measured(tmp_path, net, first, second)
    result = quantize(workspace, check=True)
    assert result.row(second).scale[0] > 10 * result.row(first).scale[0]
    assert len(result.exported.check.sqnr["builtin"]) == 2 and result.sqnr() >= 30
    with pytest.raises(InputError, match=f"{first} or {second}"):
        result.row("same")
    by_id = quantize(workspace, rules=[{"tensor": second, "mode": "float"}])
    assert (by_id.row(first).type, by_id.row(second).type) == ("int8", "float32")


def test_free_dimensions_stay_free(tmp_path):
    net = Net()
    features = net.add("SIN", [net.dense(net.input((-1, -1, 8), "x"), 8)])
    output = net.add("MEAN", [features, net.indices([1])], (-1, 8), Table("ReducerOptions", {}))
    x = [net.random.normal(size=(length, 8)) for length in (3, 1, 40, 7) * 4]
    result = quantize(measured(tmp_path, net, output, x=x), check=True)
    assert result.snapshot.stats[features].count == 4 * 51 * 8
    assert all(t.free_shape[0] == -1 for t in result.graph.tensors.values() if not t.data)
    batch = {"x": net.random.normal(size=(3, 5, 8)).astype(np.float32)}
    assert litert.sqnr_of_calls(result.source, result.path, [("serving_default", batch)]) >= 28
