"""Rotary embeddings written as basic operators, in either of their two forms."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from quantlens.blocks import walk
from quantlens.blocks.block import Block
from quantlens.graph import Graph, Operator, TensorId


class _Term(NamedTuple):
    """One reading of a product: which factor holds the values, and which the sines or cosines."""

    values: walk.Trail
    table: TensorId


class _Sum(NamedTuple):
    operators: tuple[Operator, ...]
    readings: list[tuple[_Term, _Term]]


def rotation_by_halves(graph: Graph, join: Operator) -> Block | None:
    """The form `join(a * cos - b * sin, b * cos + a * sin)`, where a and b are halves of x."""
    trails = [walk.back(graph, str(id)) for id in join.inputs[:2]]
    sums = [found for trail in trails if (found := _sum_of_products(graph, trail.end))]
    if len(sums) != 2:
        return None
    for (a, b), (c, d) in product(sums[0].readings, sums[1].readings):
        is_crosswise = (a.table, b.table) == (d.table, c.table) and a.table != b.table
        halves = a.values.end, b.values.end
        if not is_crosswise or halves != (c.values.end, d.values.end) or len(set(halves)) != 2:
            continue
        cuts = [cut for id in halves if (cut := walk.writer_of(graph, id, walk.CUTS))]
        if len(cuts) == 2 and _whole(graph, halves[0]) == _whole(graph, halves[1]):
            between: list[walk.Trail | _Sum] = [
                *trails,
                *sums,
                a.values,
                b.values,
                c.values,
                d.values,
            ]
            return _block(graph, cuts, join, between, join.outputs[0])
    return None


def rotation_by_swapping(graph: Graph, add: Operator) -> Block | None:
    """The form `x * cos + join(-b, a) * sin`, where a and b are halves of x."""
    total = _sum_of_products(graph, add.outputs[0])
    for plain, swapped in total.readings if total else ():
        join = walk.writer_of(graph, swapped.values.end, walk.JOINS)
        if not total or not join or len(join.inputs) != 2:
            continue
        halves = [
            walk.back(graph, str(id), walk.is_move_or_constant_arithmetic) for id in join.inputs
        ]
        cuts = [cut for half in halves if (cut := walk.writer_of(graph, half.end, walk.CUTS))]
        wholes = {_whole(graph, each.end) for each in (plain.values, *halves)}
        if len(cuts) == 2 and len(wholes) == 1:
            return _block(graph, cuts, join, [total, swapped.values, *halves], add.outputs[0])
    return None


def _block(
    graph: Graph,
    cuts: Sequence[Operator],
    join: Operator,
    between: Sequence[walk.Trail | _Sum],
    output: TensorId,
) -> Block:
    operators = [*cuts, join, *(operator for each in between for operator in each.operators)]
    input = (walk.activations(graph, cuts[0]) or cuts[0].outputs)[0]
    return Block(kind="rotary_embedding", operators=walk.ids(operators), input=input, output=output)


def _sum_of_products(graph: Graph, id: TensorId) -> _Sum | None:
    total = walk.writer_of(graph, id, ("ADD", "SUB"))
    trails = [walk.back(graph, str(each)) for each in total.inputs] if total else []
    products = [found for each in trails if (found := walk.writer_of(graph, each.end, ("MUL",)))]
    if not total or len(products) != 2:
        return None
    pairs = list(product(_terms(graph, products[0]), _terms(graph, products[1])))
    moves = (operator for trail in trails for operator in trail.operators)
    return _Sum((total, *products, *moves), [*pairs, *((b, a) for a, b in pairs)])


def _terms(graph: Graph, multiplication: Operator) -> list[_Term]:
    left, right = (walk.back(graph, str(id)) for id in multiplication.inputs)
    return [_Term(left, right.end), _Term(right, left.end)]


def _whole(graph: Graph, id: TensorId) -> TensorId:
    """The tensor that this one is a part of. Converters merge a slice of a slice into one."""
    return walk.back(graph, id, lambda _, each: each.kind in walk.MOVES | walk.CUTS).end
