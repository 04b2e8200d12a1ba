"""The worst samples, and what the HTML page needs to render their drawings."""

import base64
import io

from PIL import Image

from quantlens.graph import Array
from quantlens.metrics.drawing import Drawing
from quantlens.metrics.gallery import Gallery, RankedSample

_MOST_SAMPLES = 4
_MOST_LOSSLESS_SIDE = 160  # A small picture is enlarged, so each of its pixels shows.


def worst_drawings(gallery: Gallery | None) -> list[tuple[RankedSample, Drawing]]:
    if gallery is None:
        return []
    return [(each, gallery.drawing(each.position)) for each in gallery.ranking[:_MOST_SAMPLES]]


def data_url(pixels: Array) -> str:
    stream, is_small = io.BytesIO(), max(pixels.shape) <= _MOST_LOSSLESS_SIDE
    Image.fromarray(pixels).save(stream, "WEBP", lossless=is_small, quality=90)
    return f"data:image/webp;base64,{base64.b64encode(stream.getvalue()).decode()}"


def polyline(heights: Array) -> str:
    """Points in a box of 1,000 by 1,000."""
    step = 1000 / max(len(heights) - 1, 1)
    return " ".join(f"{at * step:.0f},{1000 * (1 - each):.0f}" for at, each in enumerate(heights))
