"""Drawing a class for each pixel over the photo."""

import numpy as np

from quantlens.data.annotations import IGNORED, placed_mask
from quantlens.graph import Array
from quantlens.metrics.drawing.given import Given
from quantlens.metrics.drawing.pictures import HEAT, rgb
from quantlens.metrics.drawing.values import Drawing, Key, Panel, Picture

# None is near `HEAT`, which marks the pixels that differ.
_COLOURS = "#3D9BFF", "#2FD0A5", "#F25FB4", "#A98BFF", "#B8E04A", "#5FE3F2", "#E8524A", "#F2F2F2"
_OPACITY, _DIMMED = 0.7, 0.6


def draw_masks(
    wanted: Array, got: Array, truth: Array | None, background: int, given: Given
) -> Drawing:
    masks = [wanted, got] if truth is None else [wanted, got, truth[truth != IGNORED]]
    classes, areas = np.unique(np.concatenate([each.ravel() for each in masks]), return_counts=True)
    largest_first = [int(each) for each in classes[np.argsort(-areas)] if each != background]
    colours = {each: _COLOURS[at % len(_COLOURS)] for at, each in enumerate(largest_first)}
    differs = wanted != got
    others: dict[str, Panel] = {"Difference": _over_photo(differs, {1: HEAT}, given)}
    if truth is not None:
        others["True labels"] = _over_photo(truth, colours, given)
    legend = [Key(given.class_name(each), colours[each]) for each in largest_first[: len(_COLOURS)]]
    return Drawing(
        f"The masks differ in {differs.mean():.1%} of the pixels.",
        _over_photo(wanted, colours, given),
        _over_photo(got, colours, given),
        others,
        [*legend, Key("differs", HEAT)],
    )


def _over_photo(mask: Array, colours: dict[int, str], given: Given) -> Picture:
    pixels = _DIMMED * given.photo
    classes = placed_mask(mask.astype(np.int64), size=pixels.shape[:2])
    for index, colour in colours.items():
        covered = classes == index
        pixels[covered] += _OPACITY * (rgb(colour) - pixels[covered])
    return Picture(pixels.astype(np.uint8))
