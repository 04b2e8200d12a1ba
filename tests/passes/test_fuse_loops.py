"""Cells in WHILE loops."""

import random
from dataclasses import replace

import pytest

from quantlens.formats import write_model
from quantlens.graph import Graph
from support.lstm import FUSED, Cell, assert_same_results, kinds, loop, prepare, refusals, zeros
from support.models import Net


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.tflite"


def simple_loop(net, subgraphs, cell=None, **options):
    series = net.input((6, 1, 5))
    states = [zeros(net, (1, 4), series)] * 2
    return loop(net, [cell or Cell()], series, states, subgraphs, **options)


@pytest.mark.parametrize("seed", range(80))
def test_a_loop_in_any_style(path, seed):
    generator, net, subgraphs = random.Random(f"graph {seed}"), Net(seed=seed), []
    choose = generator.choice
    batch, axis = choose([1, 3, -1]), choose([0, 1])
    cells = [Cell(choose([4, 5]), 4, seed), Cell(4, 3, seed + 100)][: choose([1, 1, 2])]
    series = net.input((*(choose([1, 2, 6]), batch)[:: 1 - 2 * axis], cells[0].width), "x")
    starts = [lambda shape: zeros(net, shape, series), net.input, net.weights][: 2 + (batch > 0)]
    states = [choose(starts)((batch, cell.units)) for cell in cells for _ in "hc"]
    results = loop(
        *(net, cells, series, states, subgraphs),
        keeps=choose(["last", "update", "splice"]),
        axis=axis,
        backwards=choose([False, True]),
        in_turn_order=choose([False, True]),
    )
    outputs = [results[0], *generator.sample(results[1:], choose([0, 1, 2]))]

    prepared = prepare(net.save(path, *outputs, others=subgraphs))
    assert (kinds(prepared).count(FUSED), refusals(prepared)) == (len(cells), set())
    assert len(prepared.graph.subgraphs) == 1
    assert_same_results(path, prepared)


def test_remaining_subgraphs_and_signatures_are_renumbered(path):
    net, subgraphs = Net(), []
    first, *_ = simple_loop(net, subgraphs, keeps="update")
    second, *_ = simple_loop(net, subgraphs, Cell(g="RELU", gates="SPLIT"))
    other = Net(5)
    scores = other.dense(other.input((1, 3), "features"), 2, "scores")
    graph = net.graph(first, second, others=[*subgraphs, other.subgraph(scores)])
    write_model(Graph(graph.subgraphs, (*graph.signatures, other.signature("other", scores))), path)

    prepared = prepare(path)
    assert [each.index for each in prepared.graph.subgraphs] == [0, 1, 2, 3]
    assert [each.subgraph for each in prepared.graph.signatures] == [0, 3]
    assert prepared.graph.writers[second].callees == (1, 2)
    assert_same_results(path, prepared)


@pytest.mark.parametrize(("second_is_read", "layers"), [(False, 2), (True, 1)])
def test_two_loops_that_share_a_body(path, second_is_read, layers):
    net, subgraphs = Net(), []
    outputs = [simple_loop(net, each)[0] for each in (subgraphs, [])]
    if second_is_read:
        outputs.append(net.operators[-1].outputs[1])
    prepared = prepare(net.save(path, *outputs, others=subgraphs))
    assert kinds(prepared).count(FUSED) == layers
    assert_same_results(path, prepared)


def test_weights_that_are_handed_into_the_loop(path):
    net, subgraphs = Net(), []
    last, *_ = simple_loop(net, subgraphs, Cell(gates="SPLIT"))
    (condition, body), caller = subgraphs, net.operators.pop()
    kernel = next(each for each in body.tensors.values() if each.name == "cell/kernel")
    argument = replace(kernel, data=None)
    unused = replace(argument, id="1:99")
    subgraphs = [
        condition.rewritten(condition.operators, [unused], inputs=(*condition.inputs, unused.id)),
        body.rewritten(
            body.operators,
            [argument],
            inputs=(*body.inputs, kernel.id),
            outputs=(*body.outputs, kernel.id),
        ),
    ]
    inputs = *caller.inputs, net.constant(kernel.values())
    net.operator("WHILE", inputs, [*caller.outputs, net.tensor(kernel.shape)], caller.options)
    net.save(path, last, others=subgraphs)

    assert refusals(prepare(path, fold_constants=False)) == {"lstm_weights_not_plain"}
    prepared = prepare(path)
    assert FUSED in kinds(prepared)
    assert_same_results(path, prepared)


@pytest.mark.parametrize(
    ("quirk", "code"),
    [
        ({"turns": 5}, "lstm_loop_irregular"),
        ({"turns": 0}, "lstm_loop_irregular"),
        ({"turns": 2**31 - 1}, "lstm_loop_irregular"),
        ({"decays": 0.9}, "lstm_loop_does_more"),
        ({"cell": Cell(c="RELU")}, "lstm_other_activation"),
    ],
)
def test_a_loop_that_is_no_plain_lstm_says_why(path, quirk, code):
    net, subgraphs = Net(), []
    results = simple_loop(net, subgraphs, **quirk)
    prepared = prepare(net.save(path, *results, others=subgraphs))
    assert prepared.graph is prepared.source
    assert refusals(prepared) == {code}
    assert net.operators[-1].id in prepared.left_alone


def test_a_loop_whose_length_is_an_input_stays(path):
    net, subgraphs = Net(), []
    results = simple_loop(net, subgraphs)
    caller = net.operators.pop()
    start = net.input((), "start", "int32")
    net.operator("WHILE", [start, *caller.inputs[1:]], caller.outputs, caller.options)
    assert refusals(prepare(net.save(path, *results, others=subgraphs))) == {"lstm_loop_irregular"}
