"""A detector's outputs as tables, before it is known what their columns hold."""

from typing import NamedTuple

import numpy as np

from quantlens.graph import Array
from quantlens.metrics.tasks.evidence import Evidence, Output
from quantlens.metrics.tasks.heads.grid import Level
from quantlens.metrics.tasks.heads.head import Columns

DISTRIBUTION = 64  # Four sides of 16 bins.
LOW_LOGIT = -1.5  # Most anchors see nothing, so the median of a score is below this.
LOW_PROBABILITY = 0.2


class Table(NamedTuple):
    """An output as cells × channels. A cell has one anchor, or several side by side."""

    output: Output
    cells: int
    channels: int
    channels_first: bool
    level: Level | None  # Known if the output is still a grid.

    def columns(self, per_cell: int = 1) -> Columns:
        width = self.channels // per_cell
        return Columns(self.output.position, width, 0, width, self.channels_first)

    def rows(self, per_cell: int = 1) -> Array:
        columns = self.columns(per_cell)
        parts = [columns.of({columns.position: each}, 1)[0] for each in self.output.examples[:4]]
        rows: Array = np.concatenate([np.empty((0, columns.width), np.float32), *parts])
        return np.nan_to_num(rows)


def find_tables(evidence: Evidence) -> list[Table]:
    outputs = [each for each in evidence.outputs if each.is_real and 0 not in each.shape]
    # A coarse stride can have fewer anchors than classes, so the largest list gives the order.
    lists = [each for each in outputs if len(each.shape) == 3]
    largest = max(lists, key=lambda each: each.shape[1] * each.shape[2]).shape if lists else ()
    tables = []
    for output in outputs:
        shape, layout = output.shape, evidence.as_map(output.shape)
        if len(shape) == 2 and shape[0] > 1:
            tables.append(Table(output, shape[0], shape[1], False, None))
        elif len(shape) == 2:  # One score for each anchor.
            tables.append(Table(output, shape[1], 1, False, None))
        elif len(shape) == 3 and largest[1] < largest[2]:
            tables.append(Table(output, shape[2], shape[1], True, None))
        elif len(shape) == 3:
            tables.append(Table(output, shape[1], shape[2], False, None))
        elif len(shape) == 4 and layout:
            level = Level(layout.height, layout.width, 1)
            if evidence.image and 2 * layout.height < evidence.image.height:
                table = Table(output, level.size, layout.channels, layout.channels_first, level)
                tables.append(table)
        elif len(shape) == 4:
            tables.append(Table(output, shape[1] * shape[2], shape[3], False, None))
        elif len(shape) == 5:
            by_anchor = evidence.as_map((1, *shape[2:4])) is not None and shape[1] != shape[2]
            level = Level(*shape[2:4], shape[1], True) if by_anchor else Level(*shape[1:4])
            tables.append(Table(output, level.size, shape[4], False, level))
    return tables


def within_unit(rows: Array) -> Array:
    return np.asarray((rows.min(0) >= 0) & (rows.max(0) <= 1))


def are_low(rows: Array) -> bool:
    """Whether these could be the scores of anchors, of which most see nothing."""
    if within_unit(rows).all():
        return bool(np.median(rows, axis=0).max() < LOW_PROBABILITY / 4)
    return bool(np.median(rows, axis=0).max() < LOW_LOGIT)
