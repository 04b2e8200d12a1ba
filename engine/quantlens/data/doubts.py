"""Signs that samples are not what the model was made for, judged on a few of them."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from quantlens import text
from quantlens.data.dataset import Doubt, Feed, read_row, spread
from quantlens.data.expected import Expected, expected_of, first_gain
from quantlens.data.fit import is_scaled
from quantlens.data.images import Frame, frame_of
from quantlens.graph import Array, Graph, Tensor
from quantlens.numerics.ranges import Range
from quantlens.recipe import SETTINGS, Settings

_JUDGED = 8
_LEAST_SIDE = 8
_MARGIN, _MOST_OUTSIDE = 0.25, 0.05  # A share of the expected range, and one of the values.
_LEAST_USED = 1 / 32  # Of the expected range. Standardized pixels use a fiftieth of 0 to 255.
# A trained first layer gives values near 1. The corpus's reach 2, or 50 and more when fed wrongly.
_MOST_RESPONSE = 20
_SMOOTHER = 0.8


def doubts_about(feed: Feed, graph: Graph) -> Iterator[Doubt]:
    samples = list(spread(feed, _JUDGED))
    given = {
        input: (column, [sample.inputs[at] for sample in samples])
        for at, (input, column) in enumerate(zip(feed.inputs, feed.columns, strict=True))
        if column is not None
    }
    # A mask or a first state may well be constant, so long as some input is not.
    if given and all(_is_constant(values) for _, values in given.values()) and _all_alike(feed):
        yield Doubt(
            f"{feed.where} holds the same values over and over, so the ranges measured on it will "
            "not fit real use. Give varied samples."
        )
    for input, (column, values) in given.items():
        if values[0].dtype.kind != "f":
            continue
        frame = picture_frame(input, feed.settings, values[0].shape)
        raw = read_row(column, feed.order[0], input, feed.settings) if frame else None
        yield from _range_doubts(values, raw, input, graph, feed.settings)
        if frame and frame.channels > 1 and _is_scrambled(values, frame):
            yield Doubt(
                f"The samples for {input.name!r} look like images whose channels are on the wrong "
                "axis, as if reshaped where they needed transposing. Transpose them."
            )


def picture_frame(input: Tensor, settings: Settings, shape: tuple[int, ...]) -> Frame | None:
    """The frame of a sample with this shape, if it is large enough to be looked at as a picture."""
    if not (frame := frame_of(input, settings)):
        return None
    height, width = shape[-3:-1] if frame.axis == -1 else shape[-2:]
    return frame._replace(height=height, width=width) if min(height, width) >= _LEAST_SIDE else None


def pictures(values: Array, frame: Frame) -> Array:
    """As count × height × width × channels."""
    return (np.moveaxis(values, -3, -1) if frame.axis == -3 else values).reshape(-1, *frame[:3])


def _is_constant(values: Sequence[Array]) -> bool:
    return all(np.array_equal(each, values[0]) for each in values)


def _all_alike(feed: Feed) -> bool:
    """A closer look, since a few samples of a quiet recording can be alike by chance."""
    first = feed[0].inputs
    if len(feed) == 1:
        return all(each.size > 1 and (each == each.flat[0]).all() for each in first)
    return all(all(map(np.array_equal, each.inputs, first)) for each in spread(feed, 61))


def _range_doubts(
    samples: Sequence[Array], picture: Array | None, input: Tensor, graph: Graph, settings: Settings
) -> Iterator[Doubt]:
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
    if expected := expected_of(input, graph):
        fix = _scaling(expected) if are_pixels else {}
        told = are_pixels and expected.scaling and not _is_set(fix, settings)
        if told or _is_far(values, seen, expected.range, picture is not None):
            fix = {} if _is_set(fix, settings) else fix
            advice = f"Set {_assignments(fix)}" if fix else "Check data.mean and data.std"
            yield Doubt(
                f"{about}, but the model's {expected.source} says {_span(expected.range)}. "
                f"{advice}.",
                fix,
            )
    elif (
        are_pixels
        and not is_scaled(settings)
        and first_gain(input, graph) * values.std() > _MOST_RESPONSE
    ):
        yield Doubt(
            f"{about}, but its first layer's weights suggest far smaller ones. Unless the model "
            "was trained on raw pixels, scale them as in training: data.std=255 gives 0 to 1, and "
            "data.mean=127.5 with data.std=127.5 gives −1 to 1.",
            {"data.std": 255},
        )


def _is_far(values: Array, seen: Range, expected: Range, are_pictures: bool) -> bool:
    width = expected.high - expected.low
    inside = np.float64(expected.low - _MARGIN * width), np.float64(expected.high + _MARGIN * width)
    if np.mean((values < inside[0]) | (values > inside[1])) > _MOST_OUTSIDE:
        return True
    never_negative = are_pictures and seen.low >= 0 and expected.low < -0.4 * width
    return seen.high > seen.low and (seen.span < _LEAST_USED * width or never_negative)


def _scaling(expected: Expected) -> dict[str, Any]:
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


def _assignments(fix: dict[str, Any]) -> str:
    return text.listing(f"{key}={SETTINGS[key].kind.text(value)}" for key, value in fix.items())


def _span(range: Range) -> str:
    return f"{text.number(range.low, 3)} to {text.number(range.high, 3)}"


def _is_scrambled(samples: Sequence[Array], frame: Frame) -> bool:
    """Whether neighbours are more alike, both down and across, with the other layout."""
    height, width, channels, axis = frame
    other = frame._replace(axis=-1 if axis == -3 else -3)
    shape = (height, width, channels) if other.axis == -1 else (channels, height, width)

    def roughness(values: Array) -> Array:
        return np.array([np.abs(np.diff(values, axis=each)).mean(dtype=float) for each in (1, 2)])

    alike = [each for each in samples if each.shape == samples[0].shape]
    with np.errstate(all="ignore"):
        as_given = sum(roughness(pictures(each, frame)) for each in alike)
        reshaped = sum(roughness(pictures(each.reshape(-1, *shape), other)) for each in alike)
    return bool(np.all(reshaped < _SMOOTHER * as_given))
