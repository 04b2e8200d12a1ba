"""Single cells and unrolled steps: fused, they compute what they did."""

import random
from dataclasses import replace

import numpy as np
import pytest

from quantlens.formats import read_model
from quantlens.graph import Table
from quantlens.passes.fuse_lstm import FUSE_LSTM
from support.lstm import (
    FUSED,
    PLAIN,
    Cell,
    assert_same_results,
    frames,
    kinds,
    prepare,
    refusals,
    single_cell,
    stack,
    unroll,
)
from support.models import Net
from support.quantizing import quantize


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.tflite"


def fused(source, layers=1, **settings):
    prepared = prepare(source, **settings)
    assert (kinds(prepared).count(FUSED), refusals(prepared)) == (layers, set())
    assert "LOGISTIC" not in kinds(prepared)
    assert_same_results(source, prepared)
    return prepared


def lstm_of(prepared):
    return next(op for op in prepared.graph.operators.values() if op.kind == FUSED)


@pytest.mark.parametrize("seed", range(20))
def test_a_single_cell_in_any_style(path, seed):
    choose = random.Random(seed).choice
    net, states = single_cell(Cell(choose([4, 5]), 4, seed), batch=choose([1, 3, -1]))
    fused(net.save(path, *states))


@pytest.mark.parametrize("seed", range(80))
def test_unrolled_steps_in_any_style(path, seed):
    choose, net = random.Random(f"graph {seed}").choice, Net(seed=seed)
    cell = Cell(choose([4, 5]), 4, seed, copies=choose([False, False, True]))
    batch, axis, way = choose([1, 3, -1]), choose([0, 1]), choose([1, -1])
    series = net.input((*(6, batch)[:: 1 - 2 * axis], cell.width), "x")
    start = choose(["inputs", "zeros", "constants", "folded"] if batch > 0 else ["inputs"])
    if start == "inputs":
        h, c = (net.input((batch, 4), name) for name in "hc")
    elif start == "constants":
        h, c = (net.weights((batch, 4)) for _ in "hc")
    else:
        h, c = (None, None) if start == "zeros" else (net.random.normal(size=4), net.weights((4,)))
    inputs = frames(net, series, axis, choose(["UNPACK", "SLICE", "STRIDED_SLICE"]))
    c_is_read = choose([False, True])
    hidden, c = unroll(net, cell, inputs[::way], h, c)
    outputs = {
        "last": lambda: [hidden[-1]],
        "some": lambda: [hidden[1], hidden[-1]],
        "all": lambda: [
            stack(net, hidden[::way], choose([0, 1]), choose(["PACK", "CONCATENATION"]))
        ],
    }[choose(["last", "some", "all"])]()

    prepared = fused(net.save(path, *outputs, *[c] * c_is_read))
    assert len(kinds(prepared)) <= 11
    assert ("SELECT_V2" in kinds(prepared)) == c_is_read


@pytest.mark.parametrize("seed", range(5))
def test_stacked_layers_pass_their_series_on_whole(path, seed):
    net = Net()
    hidden = frames(net, net.input((2, 5, 4), "x"), 1)
    for layer in range(3):
        hidden, _ = unroll(net, Cell(4, 4, 3 * seed + layer), hidden)
    prepared = fused(net.save(path, stack(net, hidden, 1)), layers=3)
    assert kinds(prepared) == ["BROADCAST_TO", "BROADCAST_TO", FUSED] * 3


@pytest.mark.parametrize("seed", range(5))
def test_a_bidirectional_layer_beneath_another(path, seed):
    net = Net()
    inputs = frames(net, net.input((1, 5, 5), "x"), 1)
    forwards, _ = unroll(net, Cell(seed=3 * seed), inputs)
    backwards, _ = unroll(net, Cell(seed=3 * seed + 1), inputs[::-1])
    both = [net.concat(pair) for pair in zip(forwards, backwards[::-1], strict=True)]
    hidden, _ = unroll(net, Cell(8, seed=3 * seed + 2), both)
    fused(net.save(path, hidden[-1]), layers=3)


@pytest.mark.parametrize("batch", [1, 3])
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("way", [1, -1])
def test_an_input_product_that_is_made_for_all_steps_at_once(path, batch, axis, way):
    net, cell = Net(), Cell(seed=batch + axis, gates="SLICE")
    series = net.input((*(6, batch)[:: 1 - 2 * axis], 5), "x")
    hidden, c = cell.as_pytorch_does(net, series, axis, slice(None, None, way))
    joined = net.add(
        "CONCATENATION", hidden[::way], (6, batch, 4), Table("ConcatenationOptions", {})
    )
    above, _ = Cell(4, gates="SPLIT").as_pytorch_does(net, joined, 0)
    prepared = fused(net.save(path, above[-1], hidden[-1], c), layers=2)
    assert "FULLY_CONNECTED" not in kinds(prepared)


def test_one_sequence_that_goes_on_as_a_batch_is_two_layers(path):
    net, cell = Net(), Cell(**PLAIN | {"matrices": "two"})
    cell.binary = lambda net, kind, *operands, name="": net.add(
        kind,
        operands,
        max(map(net.shape, operands), key=np.prod),
        Table(f"{kind.title()}Options", {}),
    )
    states = cell.step(net, net.input((1, 5)), net.input((1, 4)), net.input((1, 4)))
    fused(net.save(path, *cell.step(net, net.input((3, 5)), *states)), layers=2)


def test_layers_whose_steps_interleave_with_their_readers(path):
    net, cells = Net(), [Cell(4, 4, seed) for seed in (1, 2)]
    states, scores = [(None, None)] * 2, []
    for x in frames(net, net.input((4, 1, 4), "x"), 0):
        states[0] = cells[0].step(net, x, *states[0])
        states[1] = cells[1].step(net, net.dense(states[0][0], 4), *states[1])
        scores.append(net.dense(states[1][0], 2))
    fused(net.save(path, *scores), layers=2)


def test_a_decoder_that_reads_its_own_output_is_fused_step_by_step(path):
    net, cell = Net(), Cell(**PLAIN)
    x, h, c = net.input((1, 5), "x"), None, None
    for _ in range(3):
        h, c = cell.step(net, x, h, c)
        x = net.dense(h, 5)
    prepared = fused(net.save(path, x), layers=3)
    weights = {op.inputs[1:16] for op in prepared.graph.operators.values() if op.kind == FUSED}
    assert len(weights) == 1


@pytest.mark.parametrize("part", ["w", "r", "b"])
def test_steps_with_other_parameters_are_another_layer(path, part):
    net, cells = Net(), [Cell(**PLAIN), Cell(**PLAIN)]
    getattr(cells[1], part)["f"][0] += 0.01
    inputs = frames(net, net.input((4, 1, 5), "x"), 0)
    hidden, c = unroll(net, cells[0], inputs[:2])
    hidden, _ = unroll(net, cells[1], inputs[2:], hidden[-1], c)
    fused(net.save(path, hidden[-1]), layers=2)


def test_a_first_step_that_no_state_explains_stays_as_it_is(path):
    net, cells = Net(), [Cell(**PLAIN | {"matrices": "two"}) for _ in range(2)]
    cells[0].b["o"] += 0.01
    first, *rest = frames(net, net.input((3, 1, 5), "x"), 0)
    hidden, _ = unroll(net, cells[1], rest, *cells[0].step(net, first, None, None))
    prepared = prepare(net.save(path, hidden[-1]))
    assert (kinds(prepared).count(FUSED), kinds(prepared).count("LOGISTIC")) == (1, 2)
    assert_same_results(path, prepared)


def test_an_input_in_parts_around_the_state(path):
    net, cell = Net(), Cell(**PLAIN)
    before, after, h, c = (net.input((2, size)) for size in (2, 3, 4, 4))
    states = cell.step(net, net.concat([before, after]), h, c)
    net.operators[:2] = [replace(net.operators[1], inputs=(before, h, after))]
    fused(net.save(path, *states))


def test_a_cell_state_that_comes_from_a_tanh_is_not_taken_for_a_gate(path):
    net = Net()
    x, h = net.input((1, 5), "x"), net.input((1, 4), "h")
    c = net.add("TANH", [net.dense(net.input((1, 3), "context"), 4)])
    for seed in range(6):
        h, _ = Cell(seed=seed).step(net, x, h, c)
    fused(net.save(path, h), layers=6)


def test_a_cell_with_a_time_axis_of_one(path):
    net = Net()
    x, h, c = (net.input((1, 1, size)) for size in (5, 4, 4))
    fused(net.save(path, *Cell(**PLAIN).step(net, x, h, c)))


def test_states_in_resource_variables_are_read_before_they_are_assigned(path):
    net, initializer = Net(), Net(1)

    def handle(within, name):
        options = Table("VarHandleOptions", {"sharedName": name})
        return within.add("VAR_HANDLE", [], (), options, dtype="resource")

    for name in b"h", b"c":
        start = initializer.constant(np.zeros((1, 4)))
        initializer.operator("ASSIGN_VARIABLE", [handle(initializer, name), start], [])
    net.operator("CALL_ONCE", [], [], Table("CallOnceOptions", {"initSubgraphIndex": 1}))
    handles = [handle(net, name) for name in (b"h", b"c")]
    states = [net.add("READ_VARIABLE", [each], (1, 4)) for each in handles]
    hidden, c = unroll(net, Cell(), frames(net, net.input((3, 1, 5), "x"), 0), *states)
    # The first step's h is stored, and read again, before the last step has run.
    after_first = next(i for i, op in enumerate(net.operators) if hidden[0] in op.outputs) + 1
    net.operator("ASSIGN_VARIABLE", [handles[1], c], [])
    net.operator("ASSIGN_VARIABLE", [handles[0], hidden[0]], [])
    stored = net.add("READ_VARIABLE", [handles[0]], (1, 4))
    net.operators[after_first:] = net.operators[-2:] + net.operators[after_first:-2]
    fused(net.save(path, hidden[-1], stored, others=[initializer.subgraph()]))


@pytest.mark.parametrize("matrices", ["x_then_h", "h_then_x", "two"])
@pytest.mark.parametrize("seed", range(4))
def test_the_state_is_told_from_an_input_of_its_size(path, matrices, seed):
    net, states = single_cell(Cell(4, 4, seed, matrices=matrices))
    prepared = fused(net.save(path, *states))
    setter = prepared.graph.writers[lstm_of(prepared).inputs[18]]
    assert (setter.kind, setter.version, setter.inputs[0]) == ("BROADCAST_TO", 2, net.inputs[1])


def test_removed_tensors_lead_to_their_heirs(path):
    net, cell = Net(), Cell(**PLAIN)
    hidden, c = unroll(net, cell, frames(net, net.input((1, 3, 5), "x"), 1))
    prepared = fused(net.save(path, hidden[-1]))
    lstm, (kernel,), (bias,) = (
        lstm_of(prepared),
        *map(prepared.source.names.get, ("cell/kernel", "cell/bias")),
    )

    assert len(lstm.inputs) == 24
    assert prepared.became[kernel] == lstm.inputs[1:9]
    assert prepared.became[bias] == lstm.inputs[12:16]
    assert prepared.became[cell.gates["f"]] == prepared.became[hidden[0]] == lstm.outputs
    assert prepared.became[c] == (lstm.inputs[19],)
    forget = prepared.graph.tensors[f"{kernel}/forget"]
    assert (forget.id, forget.name) == (lstm.inputs[2], "cell/kernel/forget")
    np.testing.assert_array_equal(forget.values(), cell.w["f"].astype(np.float32))


def test_stored_ranges_are_carried_over_as_unions(path):
    net, cell = Net(), Cell(**PLAIN)
    inputs = [net.input((1, 5)) for _ in range(2)]
    first = cell.step(net, inputs[0], None, None)
    second = cell.step(net, inputs[1], *first)
    ranges = [(-1, 2), (-3, 1), (-0.5, 0.25), (-1, 4), (-0.25, 0.75), (-2, 1)]
    for id, bounds in zip([*inputs, *first, *second], ranges, strict=True):
        net.tensors[id] = replace(net.tensors[id], stored_range=tuple(np.float32(bounds)[:, None]))
    prepared = fused(net.save(path, second[0]))
    lstm = lstm_of(prepared)
    edges = lstm.inputs[0], lstm.outputs[0], *lstm.inputs[18:20]
    carried = [np.ravel(prepared.graph.tensors[id].stored_range).tolist() for id in edges]
    assert carried == [[-3, 2], [-0.5, 0.75], [-0.5, 0.75], [-2, 4]]


@pytest.mark.parametrize("mode", ["int8", "dynamic", "weight_only", "float16"])
@pytest.mark.parametrize("start", ["inputs", "constants", "zeros"])
def test_a_quantized_layer_stays_stateless(path, mode, start):
    net = Net()
    state = {"inputs": net.input, "constants": net.weights, "zeros": lambda shape: None}[start]
    inputs = frames(net, net.input((2, 3, 5), "x"), 1)
    hidden, c = unroll(net, Cell(), inputs, state((2, 4)), state((2, 4)))
    net.save(path, stack(net, hidden, 1), c)
    result = quantize(path, net.samples(), mode=mode, min_elements=1)
    assert not result.graph.stored_form(result.operand(FUSED, 1).id).is_float
    assert result.sqnr(reset=False) > 25


def test_with_the_toggle_off_cells_are_only_counted(path):
    net, states = single_cell(Cell())
    prepared = prepare(net.save(path, *states), fuse_lstm=False)
    assert prepared.graph is prepared.source
    assert {each.setting: each.found for each in prepared.outcomes}["fuse_lstm"] == 1


def test_a_thousand_steps():
    net = Net()
    hidden, _ = unroll(net, Cell(**PLAIN), frames(net, net.input((1, 1000, 5), "x"), 1))
    graph = net.graph(stack(net, hidden, 1))
    assert len(graph.operators) > 10_000
    assert len(FUSE_LSTM.rewrite(graph, FUSE_LSTM.find(graph)).graph.operators) == 3


def test_weights_are_not_read_until_they_are_needed(path):
    net = Net()
    hidden, _ = unroll(net, Cell(**PLAIN), frames(net, net.input((1, 3, 5), "x"), 1))
    graph = read_model(net.save(path, hidden[-1]))
    graph.tensors[graph.names["cell/kernel"][0]].data.chunks = None
    assert len(FUSE_LSTM.rewrite(graph, FUSE_LSTM.find(graph)).graph.operators) == 4
