"""Keeping what is worked out from a graph alone, since every edit would work it out again."""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar
from weakref import WeakKeyDictionary

from quantlens.graph.model import Graph

T = TypeVar("T")


def per_graph(compute: Callable[[Graph], T]) -> Callable[[Graph], T]:
    """Keeps the result for as long as the graph lives, so it must not hold the graph itself."""
    results: WeakKeyDictionary[Graph, T] = WeakKeyDictionary()

    @wraps(compute)
    def remembered(graph: Graph) -> T:
        if graph not in results:
            results[graph] = compute(graph)
        return results[graph]

    return remembered
