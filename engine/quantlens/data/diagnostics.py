"""Signs that samples are not what the model was made for, judged on a few of them."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from quantlens._util import text
from quantlens.data.dataset import Diagnostic, Feed, read_row, spread
from quantlens.data.image_layout import ImageLayout, as_images, viewable_layout
from quantlens.data.input_range import StatedRange, first_layer_gain, holds_indices, stated_ranges
from quantlens.data.preprocess import is_scaled
from quantlens.data.readers.text import TextColumn
from quantlens.graph import Array, Graph, Tensor
from quantlens.graph.ranges import Range
from quantlens.recipe import Settings
from quantlens.recipe.settings import assignments

_JUDGED = 8
_MARGIN, _MOST_OUTSIDE = 0.25, 0.05  # A share of the expected range, and one of the values.
_LEAST_USED = 1 / 32  # Of the expected range. Standardized pixels use a fiftieth of 0 to 255.
# A trained first layer gives values near 1, and pixels at the wrong scale are off by 255 times.
_LEAST_RESPONSE, _MOST_RESPONSE = 0.04, 20
_SMOOTHER = 0.8


def diagnose(feed: Feed, graph: Graph) -> Iterator[Diagnostic]:
    samples = list(spread(feed, _JUDGED))
    given = {
        input: (column, [sample.inputs[at] for sample in samples])
        for at, (input, column) in enumerate(zip(feed.inputs, feed.columns, strict=True))
        if column is not None
    }
    # A mask or a first state may well be constant, so long as some input is not.
    if given and all(_is_constant(values) for _, values in given.values()) and _all_alike(feed):
        yield Diagnostic(
            f"{feed.where} holds the same values over and over, so the ranges measured on it will "
            "not fit real use. Give varied samples."
        )
    for input, (column, values) in given.items():
        is_text = isinstance(column, TextColumn)
        if values[0].dtype.kind != "f" or is_text or holds_indices(input, graph):
            continue
        layout = viewable_layout(input, feed.settings, values[0].shape)
        raw = read_row(column, feed.order[0], input, feed.settings) if layout else None
        yield from _range_diagnostics(values, raw, input, graph, feed.settings)
        if layout and layout.channels > 1 and _is_scrambled(values, layout):
            yield Diagnostic(
                f"The samples for {input.name!r} look like images whose channels are on the wrong "
                "axis, as if reshaped where they needed transposing. Transpose them."
            )


def _is_constant(values: Sequence[Array]) -> bool:
    return all(np.array_equal(each, values[0]) for each in values)


def _all_alike(feed: Feed) -> bool:
    """A closer look, since a few samples of a quiet recording can be alike by chance."""
    first = feed[0].inputs
    if len(feed) == 1:
        return all(each.size > 1 and (each == each.flat[0]).all() for each in first)
    return all(all(map(np.array_equal, each.inputs, first)) for each in spread(feed, 61))


def _range_diagnostics(
    samples: Sequence[Array], picture: Array | None, input: Tensor, graph: Graph, settings: Settings
) -> Iterator[Diagnostic]:
    """`picture` is a sample before its scaling, if the samples are pictures."""
    values = np.concatenate([each[np.isfinite(each)] for each in samples])
    if not values.size:
        return
    seen = Range(float(values.min()), float(values.max()))
    are_pixels = picture is not None and (
        picture.dtype == np.uint8
        or (not is_scaled(settings) and seen.low >= 0 and 128 <= seen.high <= 255)
    )
    about = f"The input {input.name!r} gets values from {_span(seen)}"

    def is_violated(expected: StatedRange) -> bool:
        if are_pixels and expected.scaling:
            return not _is_set(_scaling(expected), settings)
        return _is_far(values, seen, expected.range, picture is not None)

    gain = first_layer_gain(input, graph)
    statements = stated_ranges(input, graph)
    # Old converters stored 0 to 255 for any input, so it counts only if the weights agree.
    is_too_small = picture is not None and 0 < gain * seen.span < _LEAST_RESPONSE
    is_raw = are_pixels and not is_scaled(settings)
    if not is_too_small and not is_raw:
        statements = [each for each in statements if not each.is_converter_default]
    if statements:
        if all(map(is_violated, statements)):
            first, fix = statements[0], _scaling(statements[0])
            fix = fix if are_pixels and not _is_set(fix, settings) else {}
            advice = f"Set {assignments(fix)}" if fix else "Check data.mean and data.std"
            said = f"the model's {first.source} says {_span(first.range)}"
            yield Diagnostic(f"{about}, but {said}. {advice}.", fix, bool(fix and first.scaling))
    elif are_pixels and gain:
        if not is_scaled(settings) and gain * values.std(dtype=float) > _MOST_RESPONSE:
            yield Diagnostic(
                f"{about}, but its first layer's weights suggest far smaller ones. Unless the "
                "model was trained on raw pixels, scale them as in training: data.std=255 gives "
                "0 to 1, and data.mean=127.5 with data.std=127.5 gives −1 to 1.",
                {"data.std": 255},
            )
        elif is_scaled(settings) and gain * seen.span < _LEAST_RESPONSE:
            yield Diagnostic(
                f"{about}, but its first layer's weights suggest far larger ones. If the model "
                "was trained on raw pixels, leave data.mean at 0 and data.std at 1.",
                {"data.mean": 0, "data.std": 1},
            )


def _is_far(values: Array, seen: Range, expected: Range, are_pictures: bool) -> bool:
    width = expected.high - expected.low
    inside = np.float64(expected.low - _MARGIN * width), np.float64(expected.high + _MARGIN * width)
    if np.mean((values < inside[0]) | (values > inside[1])) > _MOST_OUTSIDE:
        return True
    # Pictures from 0 to 1 where −1 to 1 is expected, or the reverse.
    shifted = seen.low >= 0 > expected.low + 0.4 * width or expected.low >= 0 > seen.low + width / 2
    return seen.high > seen.low and (seen.span < _LEAST_USED * width or (are_pictures and shifted))


def _scaling(expected: StatedRange) -> dict[str, Any]:
    """The settings that turn pixels into what is expected."""
    std = 255 / (expected.range.high - expected.range.low)
    values = expected.scaling or (-expected.range.low * std, std)
    rounded = ([float(f"{each + 0.0:.6g}") for each in np.ravel(part)] for part in values)
    return dict(zip(("data.mean", "data.std"), rounded, strict=True))


def _is_set(fix: dict[str, Any], settings: Settings) -> bool:
    """Near enough that 127.5 serves for 128."""
    return all(
        np.allclose(np.resize(value, 4), np.resize(settings.get(key), 4), rtol=0.02, atol=0.01)
        for key, value in fix.items()
    )


def _span(range: Range) -> str:
    return f"{text.number(range.low, 3)} to {text.number(range.high, 3)}"


def _is_scrambled(samples: Sequence[Array], layout: ImageLayout) -> bool:
    """Whether neighbours are more alike, both down and across, with the other layout."""
    height, width, channels, axis = layout
    other = layout._replace(axis=-1 if axis == -3 else -3)
    shape = (height, width, channels) if other.axis == -1 else (channels, height, width)

    def roughness(values: Array) -> Array:
        return np.array([np.abs(np.diff(values, axis=each)).mean(dtype=float) for each in (1, 2)])

    alike = [each for each in samples if each.shape == samples[0].shape]
    with np.errstate(all="ignore"):
        as_given = sum(roughness(as_images(each, layout)) for each in alike)
        reshaped = sum(roughness(as_images(each.reshape(-1, *shape), other)) for each in alike)
    return bool(np.all(reshaped < _SMOOTHER * as_given))
