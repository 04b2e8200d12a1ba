"""Turning arrays into pixels."""

import math

import numpy as np

from quantlens.graph import Array
from quantlens.graph.ranges import Range

_MOST_SIDE = 640
HEAT = "#FFB340"


def finite_range(*arrays: Array) -> Range:
    values = np.concatenate([np.ravel(each) for each in arrays], dtype=np.float64)
    values = values[np.isfinite(values)]
    return Range(float(values.min()), float(values.max())) if values.size else Range(0.0, 0.0)


def shares_of(values: Array, span: Range) -> Array:
    """From 0 at its low end to 1 at its high end."""
    if span.high == span.low:
        return np.full(np.shape(values), 0.5)
    shares = (np.asarray(values, np.float64) - span.low) / (span.high - span.low)
    return np.asarray(np.clip(np.nan_to_num(shares), 0, 1))


def thinned(picture: Array) -> Array:
    step = math.ceil(max(picture.shape[:2]) / _MOST_SIDE)
    return picture[::step, ::step]


def as_pixels(picture: Array, span: Range, is_bgr: bool = False) -> Array:
    """Of height × width × channels. With fewer than three channels, the first is shown in grey."""
    colours = [2, 1, 0] if is_bgr else [0, 1, 2]
    shown = thinned(picture).take(colours if picture.shape[2] >= 3 else [0, 0, 0], axis=2)
    return np.asarray(np.round(255 * shares_of(shown, span)), np.uint8)


def heat_pixels(shares: Array) -> Array:
    """Of height × width, from black at 0 to `HEAT` at 1."""
    return np.asarray(thinned(shares)[..., None] * rgb(HEAT), np.uint8)


def rgb(colour: str) -> Array:
    return np.frombuffer(bytes.fromhex(colour.removeprefix("#")), np.uint8)
