"""Loops, branches, resource variables and signatures."""

import numpy as np
import pytest
from flatbuffers import flexbuffers

from quantlens.explain import export_warnings
from quantlens.formats import write_model
from quantlens.graph import Graph, Table
from quantlens.recipe.settings import MODES
from quantlens.workspace import Workspace
from support import litert
from support.models import Net
from support.quantizing import measured, quantize

ROW = (1, 32)


def counting(index, outer, values):
    """A condition, and the start of a body, for a loop whose first value counts down to 0."""
    condition, body = Net(index), Net(index + 1)
    left, *_ = (condition.like(outer, id) for id in values)
    more = condition.add("GREATER", [left, condition.indices(0)], dtype="bool")
    left, *carried = (body.like(outer, id) for id in values)
    left = body.add("SUB", [left, body.indices(1)], dtype="int32")
    return condition.subgraph(more), body, left, carried


def layer(index, name, gain=1.0):
    net = Net(index)
    return net.subgraph(net.times(net.dense(net.input(ROW), 32, name), gain))


def measured_range(result, name):
    return tuple(result.snapshot.stats[result.snapshot.find(name)].range)


def test_ranges_come_from_every_iteration(tmp_path):
    net = Net()
    values = [net.indices(4), net.input(ROW, "x")]
    condition, body, left, (value,) = counting(1, net, values)
    others = [condition, body.subgraph(left, body.times(value, -0.5, "halved"))]
    x = np.linspace(0, 8, 32).reshape(1, 32)
    result = quantize(measured(tmp_path, net, net.loop(values, 1, 2)[1], others=others, x=x))
    assert measured_range(result, "halved") == (-4, 2)
    ends = [result.operand("WHILE", 1), result.graph.tensors[result.graph.subgraphs[2].outputs[1]]]
    ends += [result.graph.tensors[each.inputs[1]] for each in result.graph.subgraphs[1:]]
    assert {end.encoding for end in ends} == {ends[0].encoding} and ends[0].dtype == "int8"


def test_a_branch_in_a_loop_in_a_loop(tmp_path):
    net = Net()
    values = [net.indices(2), net.input(ROW, "x")]
    outer_condition, outer, outer_left, (value,) = counting(1, net, values)
    inner_values = [outer.indices(2), value]
    inner_condition, inner, left, (value,) = counting(3, outer, inner_values)
    last = inner.add("EQUAL", [left, inner.indices(0)], dtype="bool")
    others = [
        outer_condition,
        outer.subgraph(outer_left, outer.loop(inner_values, 3, 4)[1]),
        inner_condition,
        inner.subgraph(left, inner.add("TANH", [inner.branch(last, [value], 5, 6)])),
        layer(5, "yes"),
        layer(6, "no", 0.7),
    ]
    workspace = measured(tmp_path, net, net.loop(values, 1, 2)[1], others=others)
    for mode in MODES:
        result = quantize(workspace, mode=mode, check=mode == "int8")
        assert result.sqnr() >= 23, mode
        if mode in ("int8", "uint8", "int16x8"):
            assert not result.float_kinds
    assert quantize(workspace, rules=[{"tensor": "no", "mode": "float"}]).sqnr() >= 23
    assert quantize(workspace, rules=[{"op": "WHILE", "mode": "int16x8"}]).sqnr() >= 23


def test_a_branch_that_never_runs_stays_float_and_still_works(tmp_path):
    net = Net()
    output = net.branch(net.input((1,), "flag", "bool"), [net.input(ROW, "x")], 1, 2)
    others = [layer(1, "yes"), layer(2, "no", 10.0)]
    workspace = measured(tmp_path, net, output, others=others, flag=np.ones(32, bool))
    result = quantize(workspace, fold_arithmetic=False, remove_redundant=False)
    assert result.row("yes").status == "quantized"
    assert result.row("no").reason.code == "no_range"
    assert "never ran" in result.row("no").reason.message
    assert result.sqnr() >= 30
    assert result.sqnr({**result.data, "flag": np.zeros(32, bool)}) >= 30


def test_a_loop_that_runs_zero_times(tmp_path):
    net = Net()
    values = [net.input((), "times", "int32"), net.dense(net.input(ROW, "x"), 32)]
    condition, body, left, (value,) = counting(1, net, values)
    others = [condition, body.subgraph(left, body.times(body.dense(value, 32, "step"), 3.0))]
    output = net.loop(values, 1, 2)[1]
    workspace = measured(tmp_path, net, output, others=others, times=np.zeros(32, int))
    result = quantize(workspace, fold_arithmetic=False)
    assert result.row("step").reason.code == "no_range"
    assert result.sqnr() >= 30
    assert result.sqnr({**result.data, "times": np.full(32, 2)}) >= 30


def test_weights_that_are_loop_arguments(tmp_path):
    net = Net()
    values = [net.indices(3), net.input(ROW, "x"), net.weights((32, 32), "w"), net.weights((32,))]
    condition, body, left, (value, weights, bias) = counting(1, net, values)
    step = body.add("TANH", [body.dense_with(value, weights, bias)])
    others = [condition, body.subgraph(left, step, weights, bias)]
    workspace = measured(tmp_path, net, net.loop(values, 1, 2)[1], others=others)
    for mode in "int8", "dynamic":
        result = quantize(workspace, mode=mode)
        assert result.operand("FULLY_CONNECTED", 1).params.scale.size == 32
        assert result.sqnr() >= 27
    assert result.row("w").reason.code == "moved_inside"
    assert quantize(workspace, fold_constants=False).sqnr() >= 25


def test_a_loop_whose_value_grows(tmp_path):
    net = Net()
    values = [net.input((), "times", "int32"), net.input((1, -1), "x")]
    condition, body, left, (value,) = counting(1, net, values)
    longer = body.add(
        "CONCATENATION",
        [value, body.add("TANH", [value])],
        options=Table("ConcatenationOptions", {"axis": 1}),
    )
    others = [condition, body.subgraph(left, longer)]
    data = {"times": np.arange(32, dtype=np.int32) % 3, "x": net.random.normal(size=(32, 1, 4))}
    result = quantize(measured(tmp_path, net, net.loop(values, 1, 2)[1], others=others, **data))
    inputs = {"times": np.array(2, np.int32), "x": data["x"][0].astype(np.float32)}
    assert not result.float_kinds
    assert litert.sqnr_of_calls(result.source, result.path, [("serving_default", inputs)]) >= 30


def test_a_mask_that_is_handed_into_a_loop(tmp_path):
    net = Net()
    values = [net.indices(2), net.input(ROW, "x"), net.times(net.input(ROW, "drop"), -1e9)]
    condition, body, left, (value, mask) = counting(1, net, values)
    step = body.softmax(body.add("ADD", [body.times(value, 3.0), mask]))
    others, drop = [condition, body.subgraph(left, step, mask)], net.random.random((32, 32)) < 0.7
    result = quantize(measured(tmp_path, net, net.loop(values, 1, 2)[1], others=others, drop=drop))
    assert not result.float_kinds and result.sqnr() >= 20


def test_a_float_counter_still_counts(tmp_path):
    net, condition, body = Net(), Net(1), Net(2)
    values = [net.constant(0.0), net.input(ROW, "x")]
    count, _ = (condition.like(net, id) for id in values)
    more = condition.add("LESS", [count, condition.constant(100.0)], dtype="bool")
    count, value = (body.like(net, id) for id in values)
    step = body.add("ADD", [count, body.constant(1.0)]), body.add("NEG", [value])
    others = [condition.subgraph(more), body.subgraph(*step)]
    total, output = net.loop(values, 1, 2)
    result = quantize(measured(tmp_path, net, total, output, others=others))
    assert result.row(step[0]).type == "float32"
    assert result.sqnr() >= 35


def initializer(index):
    net = Net(index)
    net.operator("ASSIGN_VARIABLE", [net.variable("total"), net.constant(np.zeros(ROW))], [])
    return net.subgraph()


def accumulate(net, x, handle=None):
    handle = handle or net.variable("total")
    total = net.add("ADD", [net.times(net.add("READ_VARIABLE", [handle], ROW), 0.5), x], name="sum")
    net.operator("ASSIGN_VARIABLE", [handle, total], [])
    return total


def initialized(subgraph):
    net = Net()
    net.operator("CALL_ONCE", [], [], Table("CallOnceOptions", {"initSubgraphIndex": subgraph}))
    return net


@pytest.mark.parametrize(("stream", "highest"), [("auto", 1.875), (True, 1.875), (False, 1.0)])
def test_variables_carry_over_unless_stream_is_off(stream, highest, tmp_path):
    net = initialized(1)
    output = accumulate(net, net.input(ROW, "x"))
    workspace = measured(tmp_path, net, output, others=[initializer(1)], x=np.ones((4, 32)))
    result = quantize(workspace, data_stream=stream, check=stream is False)
    assert measured_range(result, "sum") == (1, highest)
    stored = {result.operand("ASSIGN_VARIABLE", 1, nth).encoding for nth in (0, 1)}
    assert stored == {result.result("READ_VARIABLE").encoding}
    assert result.result("READ_VARIABLE").dtype == "int8"
    assert stream or result.exported.check.sqnr["builtin"]["sum"] >= 40


@pytest.mark.parametrize("handed_in", [False, True])
def test_a_variable_inside_a_loop(handed_in, tmp_path):
    net = initialized(3)
    values = [net.indices(2), net.input(ROW, "x"), *[net.variable("total")] * handed_in]
    condition, body, left, (value, *handle) = counting(1, net, values)
    step = body.add("TANH", [accumulate(body, body.dense(value, 32), *handle)])
    others = [condition, body.subgraph(left, step, *handle), initializer(3)]
    result = quantize(measured(tmp_path, net, net.loop(values, 1, 2)[1], others=others))
    assert result.result("READ_VARIABLE").dtype == "int8"
    assert result.sqnr() >= 27


def two_signatures(folder):
    """`write` adds to a variable that `read` reads; both multiply by one buffer of weights."""
    write, read = initialized(2), Net(1)
    weights = write.weights((32, 32))
    shared = read.tensor((32, 32), data=write.tensors[weights].data)
    written = accumulate(write, write.dense_with(write.input(ROW, "x"), weights))
    state = read.times(read.add("READ_VARIABLE", [read.variable("total")], ROW), 0.5)
    mixed = read.add("ADD", [state, read.input(ROW, "x")])
    answer = read.dense_with(mixed, shared, name="answer")
    subgraphs = write.subgraph(written), read.subgraph(answer), initializer(2)
    signatures = write.signature("write", written), read.signature("read", answer)
    write_model(Graph(subgraphs, signatures), folder / "model.tflite")
    x = write.samples(16)["x"]
    calls = [(key, {"x": row}) for row in x for key in ("write", "read")]
    return folder / "model.tflite", x, calls


def test_signatures_share_weights_and_state(tmp_path):
    path, x, calls = two_signatures(tmp_path)
    result = quantize(path, {"write/x": x, "read/x": x}, check=True)
    assert result.all_layers_integer
    assert result.operand("FULLY_CONNECTED", 1).data is result.operand("FULLY_CONNECTED", 1, 1).data
    assert result.graph.signatures == result.snapshot.source.signatures
    assert set(result.exported.check.sqnr["XNNPACK"]) == {"sum", "answer"}
    assert litert.sqnr_of_calls(path, result.path, calls) >= 30


def test_a_signature_with_no_data_stays_float(tmp_path):
    path, x, calls = two_signatures(tmp_path)
    result = quantize(path, {"write/x": x}, check=True)
    assert result.row("answer").reason.code == "no_range"
    assert any("'read' has no data" in warning for warning in export_warnings(result.exported))
    assert litert.sqnr_of_calls(path, result.path, calls) >= 30


def test_the_check_runs_a_signature_with_no_data_on_noise(tmp_path):
    path, x, _ = two_signatures(tmp_path)
    result = quantize(Workspace(path, {"write/x": x}), mode="dynamic", check=True)
    assert set(result.exported.check.sqnr["builtin"]) == {"sum", "answer"}


def test_a_composite_inside_a_loop_is_carried_through(tmp_path):
    net, inside = Net(), Net(3)
    values = [net.indices(2), net.input(ROW, "x")]
    condition, body, left, (value,) = counting(1, net, values)
    fields = {"name": "test.squash", "decompositionSubgraphIndex": 3}
    fields["compositeAttributes"] = np.frombuffer(flexbuffers.Dumps({}), np.uint8)
    options = Table("StableHLOCompositeOptions", fields)
    step = body.add("STABLEHLO_COMPOSITE", [body.dense(value, 32)], options=options)
    first = net.add("STABLEHLO_COMPOSITE", [values[1]], options=options)
    _, looped = net.loop([values[0], first], 1, 2)
    squash = inside.subgraph(inside.times(inside.input(ROW), 0.9, "inside"))
    others = [condition, body.subgraph(left, step), squash]
    workspace = measured(tmp_path, net, looped, others=others)
    for settings in {}, {"default_range": (-0.1, 0.1)}:
        result = quantize(workspace, **settings)
        assert result.all_layers_integer
        assert result.row("inside").reason.code == "inside_float_operator"
        assert result.sqnr() >= 28
