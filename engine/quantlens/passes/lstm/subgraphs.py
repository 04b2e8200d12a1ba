"""Dropping the subgraphs of loops that are gone."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from quantlens.graph import Graph, Operator, Table


def without_uncalled(graph: Graph, before: Graph) -> Graph:
    """Only those that were called `before`: others may serve something that we cannot see."""
    dropped = _called(before) - _called(graph) - {entry.index for entry in graph.entries}
    if not dropped:
        return graph
    kept = [subgraph for subgraph in graph.subgraphs if subgraph.index not in dropped]
    numbers = {subgraph.index: number for number, subgraph in enumerate(kept)}
    subgraphs = tuple(
        replace(
            subgraph,
            index=number,
            operators=tuple(_renumbered(operator, numbers) for operator in subgraph.operators),
        )
        for number, subgraph in enumerate(kept)
    )
    signatures = tuple(each._replace(subgraph=numbers[each.subgraph]) for each in graph.signatures)
    return replace(graph, subgraphs=subgraphs, signatures=signatures)


def _called(graph: Graph) -> set[int]:
    return {index for operator in graph.operators.values() for index in operator.callees}


def _renumbered(operator: Operator, numbers: Mapping[int, int]) -> Operator:
    if not operator.callees or operator.options is None:
        return operator
    renumber = np.vectorize(numbers.get, otypes=[int])
    fields = {name: renumber(operator.option(name)).tolist() for name in operator.callee_fields}
    return operator.with_options(Table(operator.options.name, fields))
