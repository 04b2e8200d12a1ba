"""Where the nodes of a graph go. It imports no Qt, so that a child process can run it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import fast_sugiyama

from quantlens._util.progress import Progress
from quantlens.runtime import Child

Edge = tuple[int, int]
Point = tuple[float, float]  # In columns and layers.

_SPACING = 100
_MAX_IN_PROCESS = 500  # The library holds the GIL, and a longer hold would stall painting.


class Layout(NamedTuple):
    places: list[Point]  # For each node.
    bends: dict[Edge, list[Point]]  # For the edges that cross layers.


def lay_out(count: int, edges: Sequence[Edge], progress: Progress) -> Layout:
    if count <= _MAX_IN_PROCESS:
        return _Layouter().lay_out(count, edges)
    with Child(progress) as child:
        child.create(_Layouter)
        layout: Layout = child.call("lay_out", count, edges)
        return layout


class _Layouter:
    def lay_out(self, count: int, edges: Sequence[Edge]) -> Layout:
        # The library numbers its own bend points from 0 up, so our nodes go as ~node, below 0.
        flipped = [(~start, ~end) for start, end in edges]
        parts: Any = fast_sugiyama.from_edges(flipped, vertex_spacing=_SPACING) if edges else []
        places: dict[int, Point] = {}
        bends: dict[Edge, list[Point]] = {}
        left = 0.0
        for positions, _, _, pieces in parts:
            least = min(x for _, (x, _) in positions)
            top = max(y for _, (_, y) in positions)
            points = {
                node: (left + (x - least) / _SPACING, (top - y) / _SPACING)
                for node, (x, y) in positions
            }
            onward = dict(pieces)
            for start, node in (piece for piece in pieces if piece[0] < 0 <= piece[1]):
                way = []
                while node >= 0:
                    way.append(points[node])
                    node = onward[node]
                bends[~start, ~node] = way
            places |= {~node: point for node, point in points.items() if node < 0}
            left = max(x for x, _ in points.values()) + 1
        alone = [node for node in range(count) if node not in places]
        places |= {node: (left, layer) for layer, node in enumerate(alone)}
        return Layout([places[node] for node in range(count)], bends)
