"""A look at the samples as the model will get them."""

import math
from collections.abc import Sequence
from pathlib import PurePath
from typing import NamedTuple

import numpy as np

from quantlens._util.progress import Progress
from quantlens.data.annotations import Boxes, placed_mask
from quantlens.data.dataset import Dataset, Feed, spread
from quantlens.data.image_layout import ImageLayout, as_images, viewable_layout
from quantlens.data.sample import Sample
from quantlens.graph import Array, Tensor
from quantlens.graph.ranges import Range, union

SHOWN = 12
LABEL_COLOUR = (95, 227, 176)

_MOST_SIDE, _MOST_POINTS, _MOST_CURVES = 320, 240, 4


class Tile(NamedTuple):
    """One sample. In both forms, 0 and 255 are the ends of its preview's range."""

    name: str
    caption: str
    picture: Array | None  # Height × width × 3 bytes.
    curves: Array | None  # Curves × points.
    tokens: tuple[str, ...] | None = None  # For token ids, with the special tokens and padding.
    boxes: Sequence[Sequence[float]] = ()  # Its true ones. A true mask is outlined in the picture.


class Preview(NamedTuple):
    input: Tensor
    range: Range | None  # Of the tiles.
    tiles: tuple[Tile, ...]


def previews(dataset: Dataset) -> list[Preview]:
    """One for each input that the data feeds."""
    found = []
    for feed in dataset.feeds:
        samples = list(spread(feed, SHOWN))
        for at, input in enumerate(feed.inputs):
            if feed.columns[at] is not None:
                ranges = [each for sample in samples if (each := _range(sample.inputs[at]))]
                range = union(ranges) if ranges else None
                tiles = []
                for sample in samples:
                    values = sample.inputs[at]
                    layout = viewable_layout(input, feed.settings, values.shape)
                    forms = _picture_or_curves(values, layout, range)
                    tokens = _tokens(dataset, feed, input, values)
                    tile = Tile(sample.name, _caption(sample, feed.where), *forms, tokens)
                    tiles.append(_labelled(tile, sample.annotation))
                found.append(Preview(input, range, tuple(tiles)))
    return found


def whole_ranges(dataset: Dataset, progress: Progress) -> dict[Tensor, Range]:
    """Reads every sample, so it also finds those that are unreadable or hold NaN."""
    inputs = {feed.entry: feed.inputs for feed in dataset.feeds}
    ranges: dict[Tensor, Range] = {}
    for sample in dataset:
        progress.raise_if_cancelled()
        for input, values in zip(inputs[sample.entry], sample.inputs, strict=True):
            if range := _range(values):
                ranges[input] = union([range, ranges.get(input, range)])
    return ranges


def _labelled(tile: Tile, annotation: Boxes | Array | None) -> Tile:
    if annotation is None or tile.picture is None:
        return tile
    if isinstance(annotation, Boxes):
        return tile._replace(boxes=annotation.by_image()[0].corners.tolist())
    first = annotation.reshape(-1, *annotation.shape[-2:])[0]
    mask = placed_mask(first, size=tile.picture.shape[:2])
    is_edge = np.diff(mask, axis=0, prepend=mask[:1]) | np.diff(mask, prepend=mask[:, :1])
    return tile._replace(
        picture=np.where(is_edge[..., None], np.array(LABEL_COLOUR, np.uint8), tile.picture)
    )


def _tokens(dataset: Dataset, feed: Feed, input: Tensor, values: Array) -> tuple[str, ...] | None:
    if not (dataset.tokenizer and feed.token_inputs and feed.token_inputs.ids is input):
        return None
    return tuple(dataset.tokenizer.pieces(np.atleast_2d(values)[0].astype(int)))


def _range(values: Array) -> Range | None:
    if values.dtype.kind not in "biuf" or not (finite := values[np.isfinite(values)]).size:
        return None
    return Range(float(finite.min()), float(finite.max()))


def _caption(sample: Sample, where: str) -> str:
    name = sample.name.removeprefix(f"{where}: ")
    name = PurePath(name).name if name == sample.name else name
    if sample.labels is None or sample.labels.size != 1:
        return name
    label = sample.labels.item()
    return f"{name} · class {f'{label:g}' if isinstance(label, float) else label}"


def _picture_or_curves(
    values: Array, layout: ImageLayout | None, range: Range | None
) -> tuple[Array | None, Array | None]:
    if range is None or not values.size:
        return None, None
    width = range.high - range.low
    shares = (values.astype(float) - range.low) / width if width else np.full(values.shape, 0.5)
    levels = np.clip(shares, 0, 1) * 255
    if layout:
        step = math.ceil(max(layout.height, layout.width) / _MOST_SIDE)
        picture = as_images(levels, layout)[0, ::step, ::step].round().astype(np.uint8)
        return picture.take([0, 1, 2] if layout.channels > 1 else [0, 0, 0], axis=2), None
    levels = levels.squeeze()
    several = levels.ndim == 2 and min(levels.shape) <= _MOST_CURVES
    curves = (
        np.moveaxis(levels, int(np.argmin(levels.shape)), 0) if several else levels.reshape(1, -1)
    )
    if curves.shape[1] > _MOST_POINTS:  # The least and the most of each run, so that peaks show.
        starts = np.linspace(0, curves.shape[1], _MOST_POINTS // 2, endpoint=False).astype(int)
        ends = [extreme.reduceat(curves, starts, axis=1) for extreme in (np.minimum, np.maximum)]
        curves = np.stack(ends, axis=2).reshape(len(curves), -1)
    return None, curves
