"""Arithmetic on permutations of axes. Axis i of the result is axis `order[i]` of the operand."""

import math
from collections.abc import Sequence
from typing import TypeVar

from quantlens.passes.operands import FREE

T = TypeVar("T")
Order = tuple[int, ...]

_A_FREE_SIZE = 2**31 - 1  # A prime, so that no product of fixed sizes equals it.


def permuted(items: Sequence[T], order: Order) -> tuple[T, ...]:
    """Also composes: `permuted(first, second)` is one TRANSPOSE that does both."""
    return tuple(items[axis] for axis in order)


def inverse(order: Order) -> Order:
    return tuple(order.index(axis) for axis in range(len(order)))


def is_identity(order: Order) -> bool:
    return order == tuple(range(len(order)))


def label(order: Order) -> str:
    return "axes_" + "".join(map(str, order))


def is_reshape(shape: Sequence[int], order: Order) -> bool:
    """Whether a TRANSPOSE moves only axes of size 1, so that a RESHAPE can do its work."""
    moved = [axis for axis in order if shape[axis] != 1]
    return moved == sorted(moved) and shape.count(FREE) <= 1 and 0 not in shape


def across_reshape(shape: Sequence[int], order: Order, other: Sequence[int]) -> Order | None:
    """The order for the other side of a RESHAPE, if `order` keeps together the axes it joins."""
    if is_reshape(shape, order) or not (groups := _matching_axes(shape, other)):
        return None
    moved = [axis for axis in order if shape[axis] != 1]
    groups.sort(key=lambda group: moved.index(group[0][0]))
    if moved != [axis for own, _ in groups for axis in own]:
        return None
    others = (axis for _, axes in groups for axis in axes)
    return tuple(axis if size == 1 else next(others) for axis, size in enumerate(other))


def _matching_axes(
    first: Sequence[int], second: Sequence[int]
) -> list[tuple[list[int], list[int]]]:
    """The shortest runs of axes that hold the same elements in both shapes, without sizes of 1."""
    if any(shape.count(FREE) > 1 or 0 in shape for shape in (first, second)):
        return []
    shapes = [[_A_FREE_SIZE if size == FREE else size for size in each] for each in (first, second)]
    if math.prod(shapes[0]) != math.prod(shapes[1]):
        return []
    waiting = [[axis for axis, size in enumerate(each) if size != 1] for each in shapes]
    groups: list[tuple[list[int], list[int]]] = []
    products = [1, 1]
    while any(waiting):
        if products[0] == products[1]:
            groups.append(([], []))
        side = 0 if products[0] <= products[1] else 1
        axis = waiting[side].pop(0)
        groups[-1][side].append(axis)
        products[side] *= shapes[side][axis]
    return groups
