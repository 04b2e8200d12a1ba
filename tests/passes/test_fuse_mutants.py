"""Cells with one wire moved: whatever is still fused has to compute what the source does."""

import random
from dataclasses import replace

import pytest

from quantlens.formats import write_model
from support.lstm import (
    FUSED,
    Cell,
    assert_same_results,
    frames,
    kinds,
    loop,
    prepare,
    stack,
    unroll,
)
from support.models import Net


def unrolled(seed):
    net = Net(seed=seed)
    hidden = frames(net, net.input((2, 3, 4)), 1)
    for layer in range(2):
        hidden, c = unroll(net, Cell(4, 4, 2 * seed + layer), hidden, *[net.input((2, 4))] * 2)
    return net.graph(stack(net, hidden, 1), c)


def looped(seed):
    net, subgraphs, choose = Net(seed=seed), [], random.Random(seed).choice
    series, *states = (net.input(shape) for shape in [(3, 2, 4), (2, 4), (2, 4)])
    results = loop(
        net, [Cell(4, 4, seed)], series, states, subgraphs, keeps=choose(["last", "update"])
    )
    return net.graph(*results, others=subgraphs)


def rewired(graph, choose):
    """One float operand, or one result of a loop's body, replaced by another of its shape."""
    subgraph = graph.subgraphs[-1]
    operators, outputs = list(subgraph.operators), list(subgraph.outputs)
    readings = [(position, use) for position, each in enumerate(operators) for use in each.uses()]
    readings += [(len(operators), use) for use in subgraph.output_uses() if subgraph.index]
    position, use = choose([pair for pair in readings if graph.tensors[pair[1].tensor].is_float])
    later = {id for operator in operators[position:] for id in operator.outputs}
    shape = graph.tensors[use.tensor].shape
    fitting = (each for each in subgraph.tensors.values() if each.is_float and each.shape == shape)
    other = choose([each.id for each in fitting if each.id not in later])
    if position == len(operators):
        outputs[use.slot] = other
    else:
        inputs = list(operators[position].inputs)
        inputs[use.slot] = other
        operators[position] = replace(operators[position], inputs=tuple(inputs))
    changed = subgraph.rewritten(operators, outputs=tuple(outputs))
    return graph.with_subgraphs([*graph.subgraphs[:-1], changed])


@pytest.mark.parametrize("make", [unrolled, looped])
def test_a_moved_wire_never_changes_the_results(tmp_path, make):
    path, outcomes = tmp_path / "model.tflite", set()
    for seed in range(40):
        write_model(rewired(make(seed), random.Random(f"wire {seed}").choice), path)
        prepared = prepare(path)
        outcomes.add(kinds(prepared).count(FUSED))
        if FUSED in kinds(prepared):
            assert_same_results(path, prepared)
    assert len(outcomes) > 1
