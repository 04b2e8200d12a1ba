"""Where a detector's anchors lie."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from quantlens._util import text
from quantlens._util.errors import InputError
from quantlens.graph import Array, TensorId
from quantlens.metrics.tasks.evidence import Evidence, ImageShape

# Pairs of a stride and its anchors in each cell, for a graph that does not show them.
_COMMON_LAYOUTS = (
    ((8, 1), (16, 1), (32, 1)),
    ((8, 1), (16, 1), (32, 1), (64, 1)),
    ((4, 1), (8, 1), (16, 1), (32, 1)),
    ((8, 3), (16, 3), (32, 3)),
    ((8, 3), (16, 3), (32, 3), (64, 3)),
    ((8, 2), (16, 2), (32, 2)),
    ((8, 2), (16, 6)),
    ((16, 2), (32, 6)),
    ((8, 2), (16, 2), (32, 6)),
    ((4, 1),),
)
_LAYERS = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "TRANSPOSE_CONV")


class Level(NamedTuple):
    """The anchors of one stride."""

    rows: int
    columns: int
    per_cell: int
    by_anchor: bool = False  # A whole grid for each anchor, instead of each cell's in turn.

    @property
    def size(self) -> int:
        return self.rows * self.columns * self.per_cell


class Grid(NamedTuple):
    """A row for each anchor, with x before y and in shares of the input."""

    corners: Array  # The top left of its cell.
    cells: Array  # The size of its cell.
    shapes: Array  # The number of its anchor shape, counted through all levels.

    @classmethod
    def of(cls, levels: Sequence[Level]) -> "Grid":
        corners, cells, shapes, first = [], [], [], 0
        for rows, columns, per_cell, by_anchor in levels:
            if by_anchor:
                shape, y, x = np.indices((per_cell, rows, columns)).reshape(3, -1)
            else:
                y, x, shape = np.indices((rows, columns, per_cell)).reshape(3, -1)
            corners.append(np.stack([x / columns, y / rows], axis=-1))
            cells.append(np.tile([1 / columns, 1 / rows], (len(x), 1)))
            shapes.append(first + shape)
            first += per_cell
        return cls(np.concatenate(corners), np.concatenate(cells), np.concatenate(shapes))


def find_levels(evidence: Evidence, id: TensorId, anchors: int, width: int) -> list[Level] | None:
    """The levels of an output that lists all anchors, each in a row of this width."""
    image, options = evidence.image, evidence.options
    if image is None:
        return None
    if options.strides:
        counts = options.anchors_per_cell or (1,) * len(options.strides)
        if len(counts) != len(options.strides) or min(*counts, *options.strides) < 1:
            raise InputError("task.anchors_per_cell needs a positive count for each stride.")
        levels = _strided(image, list(zip(options.strides, counts, strict=True)))
        if (total := sum(level.size for level in levels)) != anchors:
            raise InputError(
                f"task.strides and task.anchors_per_cell make {text.count(total, 'anchor')}, but "
                f"the model has {anchors:,}."
            )
        return levels
    maps = list(_maps_before(evidence, id))
    layouts = [
        [Level(each.height, each.width, each.channels // width) for each in maps],
        list(dict.fromkeys(Level(each.height, each.width, 1) for each in maps)),
        *(_strided(image, layout) for layout in _COMMON_LAYOUTS),
    ]
    return next((each for each in layouts if sum(level.size for level in each) == anchors), None)


def level_of_size(evidence: Evidence, anchors: int) -> Level | None:
    """The level of an output that lists the anchors of one stride."""
    if evidence.image is None:
        return None
    layout = [(stride, count) for count in (1, 2, 3) for stride in (4, 8, 16, 32, 64, 128)]
    return next((each for each in _strided(evidence.image, layout) if each.size == anchors), None)


def _strided(image: ImageShape, layout: Sequence[tuple[int, int]]) -> list[Level]:
    return [
        Level(math.ceil(image.height / stride), math.ceil(image.width / stride), count)
        for stride, count in layout
    ]


def _maps_before(evidence: Evidence, id: TensorId) -> Iterator[ImageShape]:
    """The feature maps that were flattened into a tensor, in their order."""
    seen: set[TensorId] = set()
    waiting = [id]
    while waiting:
        writer = evidence.graph.writers.get(id := waiting.pop())
        if writer is None or id in seen or writer.kind in _LAYERS:
            continue
        seen.add(id)
        inputs = list(filter(None, writer.inputs))
        shape = evidence.graph.tensors[inputs[0]].shape if inputs else ()
        if writer.kind == "RESHAPE" and len(shape) == 4 and (layout := evidence.as_map(shape)):
            yield layout
        else:
            waiting += reversed(inputs)
