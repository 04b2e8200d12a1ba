"""What the rest of the engine takes for granted about a graph, checked once as it is read."""

from graphlib import CycleError, TopologicalSorter

from quantlens.formats.read_subgraph import Damage, item
from quantlens.graph import Graph, Operator


def check_consistency(graph: Graph) -> None:
    calls: dict[int, list[int]] = {}
    for subgraph in graph.subgraphs:
        calls[subgraph.index] = [index for op in subgraph.operators for index in op.callees]
        for operator in subgraph.operators:
            _check_call(graph, operator)
    try:
        TopologicalSorter(calls).prepare()
    except CycleError:
        raise Damage("its subgraphs call each other without end") from None


def _check_call(graph: Graph, operator: Operator) -> None:
    callees = [item(graph.subgraphs, index, "subgraph") for index in operator.callees]
    counts = [(len(callee.inputs), len(callee.outputs)) for callee in callees]
    given, returned = len(operator.inputs), len(operator.outputs)
    expected = {"WHILE": [(given, 1), (given, given)], "IF": [(given - 1, returned)] * 2}
    if counts != expected.get(operator.kind, counts):
        raise Damage(f"{operator.label} does not match the inputs and outputs of its subgraphs")
