"""Drawing keypoints on the photo."""

import numpy as np

from quantlens._util import text
from quantlens.graph import Array
from quantlens.metrics.drawing.given import Given
from quantlens.metrics.drawing.values import Dot, Drawing, Key, Mark, Picture


def draw_points(wanted: Array, got: Array, tolerance: float, given: Given) -> Drawing:
    """Rows of x and y in shares of the input, with NaN for a point that was not found."""
    distances = np.linalg.norm(got - wanted, axis=-1)
    is_near = distances <= tolerance
    found = text.count(int(np.isfinite(wanted).all(-1).sum()), "point")
    summary = f"The quantized model keeps {is_near.sum():,} of the float model's {found} in place."
    if (moves := distances[np.isfinite(distances)]).size:
        summary += f" The furthest moves by {moves.max():.1%} of the image."
    return Drawing(
        summary,
        Picture(given.photo, dots=_dots(wanted, is_near)),
        Picture(given.photo, dots=_dots(got, is_near)),
        legend=(Key("in place", Mark.SAME), Key("moved, or found by only one", Mark.DIFFERS)),
    )


def _dots(points: Array, is_near: Array) -> list[Dot]:
    return [
        Dot(x, y, Mark.SAME if near else Mark.DIFFERS)
        for (x, y), near in zip(np.clip(points, 0, 1).tolist(), is_near, strict=True)
        if np.isfinite(x + y)
    ]
