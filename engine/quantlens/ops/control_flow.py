"""Loops, branches and resource variables, which hand values on as bytes."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from quantlens.graph import Graph, Operator, Subgraph, TensorId, Use
from quantlens.graph.memo import per_graph
from quantlens.graph.union_find import UnionFind

CARRIERS = frozenset({"WHILE", "IF", "ASSIGN_VARIABLE", "READ_VARIABLE"})


class Carried(NamedTuple):
    """One value on its way through carriers. Every end must have the same encoding."""

    operators: tuple[Operator, ...]
    reads: tuple[Use, ...]  # Where it is taken in; a conversion can go before these.
    writes: tuple[TensorId, ...]  # Where it comes out.


def callees(graph: Graph, operator: Operator) -> list[Subgraph]:
    """The subgraphs that an operator runs: condition then body, or then-branch then else-branch."""
    return [graph.subgraphs[index] for index in operator.callees]


def defining_operators(graph: Graph) -> Iterator[tuple[Operator, Operator]]:
    """Each operator in the subgraph of a StableHLO operator, paired with that operator."""
    for caller in graph.operators.values():
        if caller.kind.startswith("STABLEHLO_"):
            for subgraph in callees(graph, caller):
                yield from ((operator, caller) for operator in subgraph.operators)


@per_graph
def carried_values(graph: Graph) -> list[Carried]:
    calls = [each for operator in graph.operators.values() for each in _arguments(graph, operator)]
    # A subgraph with two callers joins their values, through the tensors that they share.
    values: UnionFind[Hashable] = UnionFind()
    parts = [*calls, *_variables(graph, calls)]
    for index, part in enumerate(parts):
        for end in (*part.writes, *part.reads):
            values.join(index, end)
    merged = defaultdict(list)
    for index, part in enumerate(parts):
        merged[values.find(index)].append(part)
    return [
        Carried(
            tuple(dict.fromkeys(operator for part in group for operator in part.operators)),
            tuple(dict.fromkeys(use for part in group for use in part.reads)),
            tuple(dict.fromkeys(id for part in group for id in part.writes)),
        )
        for group in merged.values()
    ]


def _arguments(graph: Graph, operator: Operator) -> Iterator[Carried]:
    if operator.kind == "WHILE":
        condition, body = callees(graph, operator)
        for start, again, *writes in zip(
            operator.uses(),
            body.output_uses(),
            *(condition.inputs, body.inputs, operator.outputs),
            strict=False,
        ):
            yield Carried((operator,), (start, again), tuple(writes))
    elif operator.kind == "IF":
        yes, no = callees(graph, operator)
        for use, *writes in zip(list(operator.uses())[1:], yes.inputs, no.inputs, strict=False):
            yield Carried((operator,), (use,), tuple(writes))
        for id, *reads in zip(operator.outputs, yes.output_uses(), no.output_uses(), strict=False):
            yield Carried((operator,), tuple(reads), (id,))


def variable_name(handle: Operator) -> tuple[bytes, bytes]:
    return handle.option("container") or b"", handle.option("sharedName") or b""


def _variables(graph: Graph, calls: list[Carried]) -> Iterator[Carried]:
    handles: UnionFind[Hashable] = UnionFind()
    for call in calls:
        for id in (*call.writes, *(use.tensor for use in call.reads)):
            handles.join(call.writes[0], id)
    for operator in graph.operators.values():
        if operator.kind == "VAR_HANDLE":
            handles.join(variable_name(operator), operator.outputs[0])

    accesses = defaultdict(list)
    for operator in graph.operators.values():
        if operator.kind in ("ASSIGN_VARIABLE", "READ_VARIABLE"):
            accesses[handles.find(operator.inputs[0])].append(operator)
    for operators in accesses.values():
        reads = tuple(use for operator in operators for use in operator.uses() if use.slot)
        writes = tuple(id for operator in operators for id in operator.outputs)
        yield Carried(tuple(operators), reads, writes)
