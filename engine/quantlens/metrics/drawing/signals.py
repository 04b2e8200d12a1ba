"""Drawing values that are used as they are: a few numbers, a curve, or a map."""

import numpy as np

from quantlens._util import text
from quantlens.graph import Array
from quantlens.graph.ranges import Range
from quantlens.metrics.drawing.given import Given
from quantlens.metrics.drawing.pictures import (
    HEAT,
    as_pixels,
    finite_range,
    heat_pixels,
    shares_of,
)
from quantlens.metrics.drawing.values import (
    Bar,
    Bars,
    Curve,
    Curves,
    Drawing,
    Key,
    Mark,
    Picture,
)

_MOST_BARS, _MOST_POINTS, _LEAST_MAP_SIDE = 6, 600, 16
_NOTICEABLE = 0.05  # As a share of the largest value.


def draw_values(wanted: Array, got: Array, given: Given) -> Drawing:
    """Of one output of both models."""
    wanted, got = (np.atleast_1d(np.squeeze(each)).astype(np.float64) for each in (wanted, got))
    if wanted.ndim == 2 and min(wanted.shape) >= _LEAST_MAP_SIDE:
        return draw_pictures(wanted[..., None], got[..., None], given)
    if wanted.ndim == 2 and wanted.shape[1] < wanted.shape[0]:
        wanted, got = wanted.T, got.T  # One channel after the other, not interleaved.
    wanted, got = wanted.ravel(), got.ravel()
    summary = _largest_error(wanted, got)
    if wanted.size <= _MOST_BARS:
        scale = max(map(abs, finite_range(wanted, got))) or 1.0
        differs = np.abs(got - wanted) > _NOTICEABLE * scale
        ours, theirs = (_bars(each, scale, differs) for each in (wanted, got))
        return Drawing(summary, ours, theirs, given.input_panel)
    span = finite_range(wanted, got)
    return Drawing(
        summary,
        curves(span, (wanted, Mark.SAME)),
        curves(span, (wanted, Mark.SAME), (got, Mark.DIFFERS)),
        {"Difference": curves(finite_range(got - wanted), (got - wanted, Mark.DIFFERS))}
        | given.input_panel,
        (Key("float", Mark.SAME), Key("quantized", Mark.DIFFERS)),
    )


def draw_pictures(wanted: Array, got: Array, given: Given) -> Drawing:
    """Of height × width × channels. Both are shown in the range of the float model's."""
    span = finite_range(wanted)
    errors = np.abs(np.subtract(got, wanted, dtype=np.float64)).max(-1)
    largest = finite_range(errors).high
    difference = Picture(heat_pixels(shares_of(errors, Range(0.0, largest or 1.0))))
    return Drawing(
        _largest_error(wanted, got),
        Picture(as_pixels(wanted, span, given.is_bgr)),
        Picture(as_pixels(got, span, given.is_bgr)),
        {"Difference": difference} | given.input_panel,
        [Key(f"off by {text.number(largest, 3)}", HEAT)] if largest else (),
    )


def curves(span: Range, *lines: tuple[Array, Mark]) -> Curves:
    return Curves([Curve(shares_of(_outline(line), span), mark) for line, mark in lines], *span)


def _outline(line: Array) -> Array:
    """A long line keeps the least and the most of each stretch, so that its peaks show."""
    if len(line) <= _MOST_POINTS:
        return line
    starts = np.linspace(0, len(line), _MOST_POINTS // 2, endpoint=False).astype(int)
    ends = np.minimum.reduceat(line, starts), np.maximum.reduceat(line, starts)
    return np.stack(ends, axis=1).ravel()


def _bars(values: Array, scale: float, differs: Array) -> Bars:
    lengths = shares_of(np.abs(values), Range(0.0, scale)).tolist()
    marks = [Mark.DIFFERS if each else Mark.SAME for each in differs]
    return Bars(
        [
            Bar(f"value {at}", lengths[at], text.number(value), marks[at])
            for at, value in enumerate(values.tolist())
        ]
    )


def _largest_error(wanted: Array, got: Array) -> str:
    largest = finite_range(np.abs(np.subtract(got, wanted, dtype=np.float64))).high
    if not largest:
        return "The values are the same."
    low, high = (text.number(each, 3) for each in finite_range(wanted))
    among = f"in values from {low} to {high}" if low != high else f"in a value of {low}"
    return f"The largest error is {text.number(largest, 3)}, {among}."
