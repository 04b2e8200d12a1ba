"""A report as one HTML page that needs no other file."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from quantlens._util import text
from quantlens.explain import Hurt
from quantlens.graph import Array, TensorId
from quantlens.metrics.gallery import Gallery
from quantlens.recipe import recipe_to_toml
from quantlens.report.drawings import data_url, polyline, worst_drawings
from quantlens.workspace import Snapshot
from quantlens_resources import FOLDER

_SMALL_BINS, _LARGE_BINS = 32, 96
_HEIGHT = 100
_MOST_HURT = 10
# A converter joins the names of all that it fused with semicolons. The first says enough.
_FUSED_NAMES = re.compile(r";\S{40,}(?<![.,:])")


@dataclass(frozen=True)
class _Plot:
    """SVG paths in a box that is `bins` wide and 100 high."""

    bins: int
    kept: str
    clipped: str
    low: float
    high: float
    is_log: bool


def report_page(
    snapshot: Snapshot, report: Mapping[str, Any], gallery: Gallery | None, hurt: Sequence[Hurt]
) -> str:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(FOLDER / "report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["brief"] = lambda words: _FUSED_NAMES.sub(";…", words)
    environment.filters.update(data_url=data_url, polyline=polyline)
    source = snapshot.source.source
    return environment.get_template("report.html").render(
        report=report,
        verdict=gallery.verdict if gallery else None,
        drawings=worst_drawings(gallery),
        steps=snapshot.choice.sentences,
        hurt=hurt[:_MOST_HURT],
        rows={row["id"]: row for row in report["tensors"]},
        model=source.path.name if source else "Model",
        mode=snapshot.recipe.settings.mode,
        recipe=recipe_to_toml(snapshot.recipe),
        samples=snapshot.samples,
        small_plot=lambda id: _plot(snapshot, id, _SMALL_BINS),
        large_plot=lambda id: _plot(snapshot, id, _LARGE_BINS),
        text=text,
    )


def _plot(snapshot: Snapshot, id: TensorId, bins: int) -> _Plot | None:
    tensor = snapshot.tensors[id]
    stats = snapshot.values_of(id) if "float" in tensor.dtype or tensor.is_quantized else None
    if stats is None or stats.count < 2:
        return None
    edges, counts = stats.binned(bins)
    is_log = tensor.data is None
    sizes = np.log1p(counts) if is_log else counts
    heights = np.ceil(_HEIGHT * sizes / (sizes.max() or 1)).astype(int)
    low, high = snapshot.decision(id).range or (-np.inf, np.inf)
    inside = (edges[1:] >= low) & (edges[:-1] <= high)
    kept, clipped = (_outline(np.where(shown, heights, 0)) for shown in (inside, ~inside))
    return _Plot(bins, kept, clipped, *stats.finite_range, is_log)


def _outline(heights: Array) -> str:
    if not heights.any():
        return ""
    return f"M0 {_HEIGHT}" + "".join(f"V{_HEIGHT - each}h1" for each in heights) + f"V{_HEIGHT}z"
