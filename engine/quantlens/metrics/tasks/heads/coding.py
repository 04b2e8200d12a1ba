"""How a detector's regressions become boxes, and how to tell which way a model uses."""

from dataclasses import dataclass
from enum import Enum

import numpy as np

from quantlens._util.errors import InputError
from quantlens.graph import Array
from quantlens.graph.values import softmax
from quantlens.metrics.tasks.evidence import Evidence
from quantlens.metrics.tasks.heads.grid import Grid
from quantlens.metrics.tasks.scores import sigmoid


class Form(Enum):
    CORNERS = "corners"
    CENTRES = "centres and sizes"
    PIXEL_OFFSETS = "pixels from each anchor, as in BlazeFace"
    CELL_OFFSETS = "offsets in a cell and logs of sizes, as in YOLOX"
    ANCHOR_RATIOS = "offsets in a cell and ratios to an anchor, as in YOLOv5"
    DISTANCES = "distances from each anchor to the sides"
    DISTRIBUTIONS = "distributions of the distances to the sides, as in YOLOv8"


@dataclass(frozen=True, eq=False)
class Coding:
    form: Form
    unit: Array  # What 1 is in shares of the input: x and y, for all anchors or for each.
    grid: Grid | None = None
    is_y_first: bool = False

    def fits(self, anchors: int) -> bool:
        """Not so where a free input size gave this sample another grid."""
        return self.grid is None or len(self.grid.cells) == anchors

    def decode(self, values: Array, anchors: Array) -> Array:
        """Corners in shares of the input, from the regressions of these anchors."""
        if self.form is Form.DISTRIBUTIONS:
            bins = softmax(values.reshape(len(values), 4, values.shape[1] // 4))
            values = bins @ np.arange(bins.shape[-1])
        values = values[:, [1, 0, 3, 2]] if self.is_y_first else values
        first, second = values[:, :2], values[:, 2:]
        unit = self.unit if self.unit.ndim == 1 else self.unit[anchors]
        if self.grid is None:
            if self.form is Form.CORNERS:
                return np.hstack([first * unit, second * unit])
            return _corners(first * unit, second * unit)
        corner, cell = self.grid.corners[anchors], self.grid.cells[anchors]
        centre = corner + cell / 2
        if self.form is Form.PIXEL_OFFSETS:
            return _corners(centre + first * unit, second * unit)
        if self.form is Form.CELL_OFFSETS:
            return _corners(corner + first * cell, np.exp(np.minimum(second, 20)) * cell)
        if self.form is Form.ANCHOR_RATIOS:
            offset, ratio = 2 * sigmoid(first) - 1, (2 * sigmoid(second)) ** 2
            return _corners(centre + offset * cell, ratio * unit)
        return np.hstack([centre - first * unit, centre + second * unit])


def _corners(centres: Array, sizes: Array) -> Array:
    return np.hstack([centres - sizes / 2, centres + sizes / 2])


def find_coding(
    evidence: Evidence, values: Array, confidence: Array, grid: Grid | None, has_objectness: bool
) -> Coding | None:
    """`values` has the examples' regressions, as examples × anchors × columns."""
    if evidence.image is None or not values.size:
        return None
    pixel = 1 / np.array([evidence.image.width, evidence.image.height])
    if values.shape[-1] > 4:
        return Coding(Form.DISTRIBUTIONS, grid.cells, grid) if grid else None
    if grid and evidence.options.anchors:
        shapes = int(grid.shapes.max()) + 1
        if len(evidence.options.anchors) != 2 * shapes:
            raise InputError(
                f"task.anchors has {len(evidence.options.anchors)} numbers, but the model needs "
                f"{2 * shapes}: a width and a height for each of its anchor shapes."
            )
        sizes = np.reshape(evidence.options.anchors, (-1, 2)) * pixel
        return Coding(Form.ANCHOR_RATIOS, sizes[grid.shapes], grid)
    if decoded := _decoded(values, grid, pixel):
        return decoded
    if grid is None:
        return None
    # An anchor that never sees an object is not trained, and its regressions hold anything.
    likely = values[confidence >= np.quantile(confidence, 0.95)]
    offsets, sizes = likely[:, :2], likely[:, 2:]
    if np.mean(sizes > 0) > 0.9 and np.median(sizes) > 6 and np.mean(offsets < 0) > 0.1:
        return Coding(Form.PIXEL_OFFSETS, pixel, grid)
    is_one_a_cell = len(np.unique(grid.shapes)) == len(np.unique(grid.cells, axis=0))
    if has_objectness:
        return Coding(Form.CELL_OFFSETS, grid.cells, grid) if is_one_a_cell else None
    if np.mean(likely >= 0) > 0.97:
        return Coding(Form.DISTANCES, grid.cells if np.median(likely) < 12 else pixel, grid)
    return None


def _decoded(values: Array, grid: Grid | None, pixel: Array) -> Coding | None:
    """The coding of boxes that the model has decoded itself: their centres sweep the image."""
    first, second = values[..., :2], values[..., 2:]
    form = Form.CORNERS if np.mean(second >= first) > 0.97 else Form.CENTRES
    if form is Form.CENTRES and np.mean(second >= 0) < 0.97:
        return None
    centres = (first + second) / 2 if form is Form.CORNERS else first
    # Anchors come row by row, so y is the coordinate that changes less from one to the next.
    steps = np.abs(np.diff(centres, axis=1)).sum((0, 1))
    is_y_first = bool(steps[0] < 0.6 * steps[1])
    if grid:
        across, down = (
            abs(np.corrcoef(centres[0, :, 0], each)[0, 1]) for each in grid.corners.transpose()
        )
        if not max(across, down) > 0.7:
            return None
        is_y_first = bool(down > across)
    for unit in (np.ones(2), pixel):
        shares = (centres[..., ::-1] if is_y_first else centres) * unit
        is_inside = np.mean(np.abs(shares - 0.5) < 0.6) > 0.95
        if is_inside and shares.std((0, 1)).min() > 0.1 and 0.25 < np.median(shares) < 0.75:
            return Coding(form, unit, is_y_first=is_y_first)
    return None
