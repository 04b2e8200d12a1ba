"""From a range of real values to a scale and a zero point, and back."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from quantlens.graph import Encoding, Params

LIMITS = {
    "int4": (-8, 7),
    "int8": (-128, 127),
    "uint8": (0, 255),
    "int16": (-32768, 32767),
    "int32": (-(2**31), 2**31 - 1),
    "int64": (-(2**62), 2**62),  # Short of the type's own, so that float64 holds them exactly.
}

# The product of two such scales, which is a bias's, is still a normal float32.
SMALLEST_SCALE = 2.0**-60


class Range(NamedTuple):
    low: float
    high: float

    @property
    def magnitude(self) -> float:
        return max(abs(self.low), abs(self.high))

    @property
    def span(self) -> float:
        """What a scale has to cover: 0 must be exact, for padding, so it is always inside."""
        return max(self.high, 0.0) - min(self.low, 0.0)


def union(ranges: Iterable[Range]) -> Range:
    lows, highs = zip(*ranges, strict=True)
    return Range(min(lows), max(highs))


def range_params(
    range: Range, dtype: str, symmetric: bool = False, least_scale: float = 0.0
) -> Params:
    """One scale and zero point for a whole tensor. int16 is always symmetric."""
    lowest, highest = LIMITS[dtype]
    if symmetric or dtype == "int16":
        return Params.of(max(range.magnitude / highest, least_scale, SMALLEST_SCALE), 0)
    scale = max(range.span / (highest - lowest), least_scale, SMALLEST_SCALE)
    ideal = lowest - min(range.low, 0.0) / scale
    zero_point = int(math.copysign(math.floor(abs(ideal) + 0.5), ideal))
    return Params.of(scale, min(max(zero_point, lowest), highest))


def representable(encoding: Encoding) -> Range:
    """The reals that the ends of an integer type stand for, in its widest channel."""
    assert encoding.params is not None
    scale, zero_point = encoding.params.largest_scale, int(encoding.params.zero_point.flat[0])
    lowest, highest = LIMITS[encoding.dtype]
    return Range((lowest - zero_point) * scale, (highest - zero_point) * scale)


def retyped(encoding: Encoding, dtype: str) -> Encoding:
    """The same range in another type; between int8 and uint8 nothing is lost."""
    assert encoding.params is not None
    if "int16" in (dtype, encoding.dtype) and dtype != encoding.dtype:
        return Encoding(dtype, range_params(representable(encoding), dtype))
    shift = LIMITS[dtype][0] - LIMITS[encoding.dtype][0]
    return Encoding(dtype, Params(encoding.params.scale, encoding.params.zero_point + shift))
