"""Checking that subgraphs fit their callers, and that the calls come to an end."""

from graphlib import CycleError, TopologicalSorter

from quantlens.formats import limits
from quantlens.formats.refusals import Damage, item
from quantlens.graph import Graph, Operator


def check_calls(graph: Graph) -> None:
    calls: dict[int, list[int]] = {}
    for subgraph in graph.subgraphs:
        callers = [operator for operator in subgraph.operators if operator.callee_fields]
        calls[subgraph.index] = [index for caller in callers for index in caller.callees]
        for caller in callers:
            if not _fits_its_callees(graph, caller):
                raise Damage(
                    f"{caller.label} does not match the inputs and outputs of its subgraphs"
                )
    try:
        innermost_first = list(TopologicalSorter(calls).static_order())
    except CycleError:
        raise Damage("its subgraphs call each other without end") from None

    depths: dict[int, int] = {}
    sizes: dict[int, int] = {}
    for index in innermost_first:
        depths[index] = 1 + max((depths[callee] for callee in calls[index]), default=0)
        called = sum(sizes[callee] for callee in calls[index])
        sizes[index] = len(graph.subgraphs[index].operators) + called
        limits.CALL_DEPTH.check(depths[index])
        limits.UNSHARED_OPERATORS.check(sizes[index])


def _fits_its_callees(graph: Graph, caller: Operator) -> bool:
    callees = [item(graph.subgraphs, index, "subgraph") for index in caller.callees]
    counts = [(len(callee.inputs), len(callee.outputs)) for callee in callees]
    given, returned = len(caller.inputs), len(caller.outputs)
    if caller.kind == "WHILE":
        return given == returned and counts == [(given, 1), (given, given)]
    return caller.kind != "IF" or counts == [(given - 1, returned)] * 2
