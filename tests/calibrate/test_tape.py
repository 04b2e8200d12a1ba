"""Gradients through loops, branches and state, and what the tape visits."""

import struct

import numpy as np
import pytest
from flatbuffers import flexbuffers

from quantlens._util.progress import Progress
from quantlens.calibrate.gradients import Tape, compile_tape
from quantlens.formats import read_model
from quantlens.graph import Operator, Table, Tensor
from quantlens.ops.inner import with_inner_tensors
from quantlens.runtime import Child, Scratch
from quantlens.runtime.model import BUILTIN, XNNPACK, Streaming
from support.gradients import NO_STREAM, mismatch, normal_samples, taping, visits
from support.models import RELU, Net
from support.operators import lstm_operands
from support.shared import CORPUS, needs_shared

pytestmark = pytest.mark.filterwarnings("ignore:.*experimental_preserve_all_tensors")

TOLERANCE = 0.01
STREAM = Streaming(True, True, {0: {}})
ONES = np.ones((1, 4), np.float32)
BOTH_KERNELS = pytest.mark.parametrize("kernels", [BUILTIN, XNNPACK])


def looping():
    """Three rounds of a layer; and the id of that layer's output."""
    net, condition, body = Net(), Net(1), Net(2)
    x = net.input((1, 4))
    values = [net.indices(0), x, net.add("TANH", [x])]
    count, *_ = (condition.like(net, id) for id in values)
    goes_on = condition.add("LESS", [count, condition.indices(3)], dtype="bool")
    count, state, fixed = (body.like(net, id) for id in values)
    inner = body.dense(body.add("MUL", [state, fixed]), 4)
    results = body.add("ADD", [count, body.indices(1)], dtype="int32"), inner, fixed
    others = condition.subgraph(goes_on), body.subgraph(*results)
    return net.graph(net.add("TANH", [net.loop(values, 1, 2)[1]]), others=others), inner


def accumulating():
    """A resource variable that each sample halves and then adds to."""
    net, start = Net(), Net(1)
    start.operator("ASSIGN_VARIABLE", [start.variable("sum"), start.constant(0 * ONES)], [])
    x = net.input((1, 4))
    net.operator("CALL_ONCE", [], [], Table("CallOnceOptions", {"initSubgraphIndex": 1}))
    handle = net.variable("sum")
    total = net.add("ADD", [x, net.times(net.add("READ_VARIABLE", [handle], (1, 4)), 0.5)])
    net.operator("ASSIGN_VARIABLE", [handle, total], [])
    return net.graph(total, others=[start.subgraph()])


def sequence_lstm(net, x, operands):
    options = Table("UnidirectionalSequenceLSTMOptions", {"fusedActivationFunction": 4})
    return net.add("UNIDIRECTIONAL_SEQUENCE_LSTM", [x, *operands], (1, 3, 16), options)


def test_each_activation_is_visited_once_with_the_total_of_its_readers():
    net = Net()
    x = net.input((1, 4))
    options = Table("AddOptions", {"fusedActivationFunction": RELU})
    doubled = net.add("ADD", [x, x], options=options)
    y, unseeded = net.add("ADD", [net.times(doubled, 3), doubled]), net.add("TANH", [x])
    seed = ONES.copy()
    with taping(net.graph(y, unseeded)) as tape:
        tape.forward(0, [np.float32([[1, -1, 2, -2]])])
        assert tape.value(doubled).tolist() == [[2, 0, 4, 0]]
        found = visits(tape, {y: seed, doubled: seed})
    assert {id: len(each) for id, each in found.items()} == {
        id: 1 for id, tensor in net.tensors.items() if not tensor.data
    }
    assert found[doubled][0][1].tolist() == [[5, 5, 5, 5]]
    assert found[x][0][1].tolist() == [[10, 0, 10, 0]]
    assert not found[unseeded][0][1].any() and (seed == 1).all()


@BOTH_KERNELS
def test_loop(kernels):
    graph, inner = looping()
    assert mismatch(graph, kernels=kernels) < TOLERANCE
    with taping(graph, kernels=kernels) as tape:
        (y,) = tape.forward(0, [ONES])
        rounds = visits(tape, {graph.subgraphs[0].outputs[0]: ONES})[inner]
    assert len({value.tobytes() for value, _ in rounds}) == len(rounds) == 3
    np.testing.assert_allclose(rounds[-1][1], 1 - y**2, rtol=1e-5)


@pytest.mark.parametrize("taken", [True, False])
def test_branch(taken):
    net, yes, no = Net(), Net(1), Net(2)
    x = net.input((1, 4))
    branches = [each.subgraph(each.dense(each.like(net, x), 4)) for each in (yes, no)]
    y = net.branch(net.constant([taken], dtype="bool"), [x], 1, 2)
    assert mismatch(net.graph(y, others=branches)) < TOLERANCE


def test_composite():
    net, inside = Net(), Net(1)
    x = net.input((1, 4))
    decomposition = inside.subgraph(inside.add("TANH", [inside.dense(inside.like(net, x), 4)]))
    fields = {"name": "test.layer", "decompositionSubgraphIndex": 1}
    fields["compositeAttributes"] = np.frombuffer(flexbuffers.Dumps({}), np.uint8)
    options = Table("StableHLOCompositeOptions", fields)
    y = net.dense(net.add("STABLEHLO_COMPOSITE", [x], options=options), 4)
    assert mismatch(net.graph(y, others=[decomposition])) < TOLERANCE


def test_variable():
    graph = accumulating()
    assert mismatch(graph, normal_samples(graph, 4), STREAM) < TOLERANCE


@pytest.mark.parametrize(("streaming", "first", "last"), [(STREAM, 0.5, 1.875), (NO_STREAM, 0, 1)])
def test_a_window_cuts_gradients_but_not_the_stream(streaming, first, last):
    graph = accumulating()
    (x,), (y,) = graph.subgraphs[0].inputs, graph.subgraphs[0].outputs
    with taping(graph, streaming) as tape:
        for _ in range(2):
            tape.forward(0, [ONES])
            (result,) = tape.forward(0, [ONES])
            found = visits(tape, [{}, {y: ONES}])
            assert [gradient[0, 0] for _, gradient in found[x]] == [first, 1]
    assert result[0, 0] == last


def test_each_recorded_sample_needs_seeds():
    with taping(accumulating(), STREAM) as tape:
        tape.run(0, [ONES])
        tape.forward(0, [ONES])
        tape.forward(0, [ONES])
        with pytest.raises(ValueError, match="2 samples have 1 sets of seeds"):
            visits(tape, {})


@BOTH_KERNELS
def test_fed_back_state(kernels):
    net = Net()
    x, state = net.input((1, 4)), net.input((1, 6))
    new = net.add("TANH", [net.dense(net.concat([x, state]), 6)])
    graph = net.graph(net.dense(new, 3), net.reshape(new, (6,)))
    streaming = Streaming(True, True, {0: {1: 1}})
    assert mismatch(graph, normal_samples(graph, 4), streaming, kernels) < TOLERANCE


def test_a_state_that_the_graph_sets_and_reads():
    net = Net()
    x, operands = net.input((1, 3, 5)), lstm_operands(net, 5)
    for state in operands[17:19]:
        net.operator("TANH", [net.input((1, 16))], [state])
    y = sequence_lstm(net, x, operands)
    assert mismatch(net.graph(net.add("MUL", [y, operands[18]]))) < TOLERANCE


def test_an_lstm_shows_the_inside_of_each_step():
    net = Net()
    operands = lstm_operands(net, 5)
    y = sequence_lstm(net, net.input((1, 3, 5)), operands)
    graph = with_inner_tensors(net.graph(y))
    with taping(graph) as tape:
        (outputs,) = tape.forward(0, normal_samples(graph)[0])
        last_cell = tape.value(operands[18])
        found = visits(tape, {y: np.ones_like(outputs)})
    ((_, g_state),), ((cells, g_cells),) = found[operands[17]], found[operands[18]]
    ((hidden, g_hidden),) = found[graph.writers[y].intermediates[4]]
    np.testing.assert_allclose(hidden.swapaxes(0, 1), outputs, atol=1e-5)
    np.testing.assert_allclose(cells[-1], last_cell, atol=1e-5)
    np.testing.assert_allclose(g_hidden, 1 + g_state, atol=1e-6)
    squashed = np.tanh(cells[-1])
    np.testing.assert_allclose(g_cells[-1], hidden[-1] / squashed * (1 - squashed**2), rtol=1e-4)


def test_weights_behind_dequantize():
    net = Net()
    weights = net.add("DEQUANTIZE", [net.constant(net.random.normal(size=(3, 4)), dtype="float16")])
    assert mismatch(net.graph(net.dense_with(net.input((1, 4)), weights))) < TOLERANCE


def test_mediapipes_transposed_convolution():
    net = Net()
    inputs = [net.input((1, 4, 3, 2)), net.weights((5, 3, 3, 2)), net.weights((5,))]
    options = Tensor.constant("", "", np.frombuffer(struct.pack("<3i", 1, 3, 2), np.uint8)).data
    name = "Convolution2DTransposeBias"
    y = net.add("CUSTOM", inputs, (1, 8, 9, 5), custom_name=name, custom_options=options)
    assert mismatch(net.graph(y), kernels=XNNPACK) < TOLERANCE


def test_an_operator_with_no_rule_passes_on_a_gradient_of_its_measured_gain():
    net = Net()
    x = net.input((1, 16, 16, 8))
    fields = {"radius": 1, "bias": 0.04, "alpha": 0.0, "beta": 0.5}  # It multiplies by 5.
    options = Table("LocalResponseNormalizationOptions", fields)
    y = net.add("LOCAL_RESPONSE_NORMALIZATION", [x], options=options)
    graph, gradients = net.graph(y), []
    with Scratch(Progress()) as scratch:
        program = compile_tape(graph, scratch)
        for _ in range(2):
            tape = Tape(program, NO_STREAM, BUILTIN, 1)
            (result,) = tape.forward(0, normal_samples(graph)[0])
            gradients.append(visits(tape, {y: np.full_like(result, 2)})[x][0][1])
    assert list(program.without_rule) == [graph.writers[y].id]
    assert gradients[0].std() == pytest.approx(10, rel=0.05)
    np.testing.assert_array_equal(*gradients)


def test_a_loop_that_cannot_be_stepped_through_is_measured():
    graph, _ = looping()
    entry = graph.subgraphs[0]
    table = Tensor("0:table", "table", "resource", (1,))
    options = Table("HashtableOptions", {"tableId": 1, "keyDtype": 4, "valueDtype": 5})
    operators = [Operator("0#9", "HASHTABLE", (), (table.id,), options), *entry.operators]
    graph = graph.with_subgraphs([entry.rewritten(operators, [table]), *graph.subgraphs[1:]])
    with Scratch(Progress()) as scratch:
        program = compile_tape(graph, scratch)
        tape = Tape(program, NO_STREAM, BUILTIN, 1)
        tape.forward(0, [ONES])
        ((_, gradient),) = visits(tape, {entry.outputs[0]: ONES})[entry.inputs[0]]
    assert [graph.operators[id].kind for id in program.without_rule] == ["WHILE"]
    assert gradient.all() and np.isfinite(gradient).all()


def test_a_tape_runs_in_the_child():
    graph, _ = looping()
    with Scratch(Progress()) as scratch, Child(Progress()) as child, taping(graph) as here:
        child.create(Tape, compile_tape(graph, scratch), NO_STREAM, BUILTIN, 1)
        np.testing.assert_array_equal(child.call("forward", 0, [ONES]), here.forward(0, [ONES]))


@needs_shared
@pytest.mark.parametrize("name", ["dtln_1", "mp_face_detection_short"])
def test_shipped_model(name):
    graph = read_model(CORPUS / "models" / f"{name}.tflite")
    assert mismatch(graph, kernels=XNNPACK, step=1e-4) < 0.05  # Some of its RELUs are crossed.
