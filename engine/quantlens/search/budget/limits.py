"""What the user asks for."""

import math
import re
from dataclasses import dataclass
from typing import Literal

from quantlens._util import text
from quantlens._util.errors import InputError
from quantlens.metrics.comparison import decibels
from quantlens.search.trials import Point

_SIZE = re.compile(r"(\d+(?:\.\d+)?)\s*(?:([kmg])(i)?)?b?", re.IGNORECASE)
# In standard errors. The smallest recipe that passes is often one that the samples flatter.
_MARGIN = 1.5


@dataclass(frozen=True)
class Budget:
    kind: Literal["max_size", "min_sqnr", "max_drop"]
    limit: float  # Bytes, decibels, or points of top-1.

    def __post_init__(self) -> None:
        if not math.isfinite(self.limit):
            raise InputError(f"A budget cannot be {self.limit}. Give a finite number.")
        if self.kind == "max_size" and self.limit < 1:
            raise InputError("No model fits in no bytes. Give a size above 0.")
        if self.kind == "max_drop" and not 0 <= self.limit <= 100:
            raise InputError(f"Top-1 cannot drop by {self.limit:g} points. Give 0 to 100.")

    @property
    def is_size(self) -> bool:
        return self.kind == "max_size"

    def is_met(self, point: Point, cautiously: bool = False) -> bool:
        return self.shortfall(point, cautiously) <= 0

    def shortfall(self, point: Point, cautiously: bool = False) -> float:
        """With `cautiously` there is a margin for chance: what other samples may well give."""
        if self.is_size:
            return point.bytes - self.limit
        if self.kind == "min_sqnr":
            worst = point.comparison.worst
            if cautiously and worst and worst.noise:
                return self.limit - decibels(worst.noise + _MARGIN * worst.noise_uncertainty)
            return self.limit - point.sqnr
        assert point.top1 is not None
        if cautiously:  # A gain is luck, and buys no margin.
            return max(point.top1.drop, 0) + point.top1.drop_uncertainty - self.limit
        return point.top1.drop - self.limit

    def __str__(self) -> str:
        if self.is_size:
            return f"at most {text.count(int(self.limit), 'byte')}"
        if self.kind == "min_sqnr":
            return f"at least {self.limit:g} dB"
        return f"a top-1 drop of at most {self.limit:g} {'point' if self.limit == 1 else 'points'}"


def parse_size(size: str) -> int:
    match = _SIZE.fullmatch(size.strip())
    if not match:
        raise InputError(f"{size!r} is not a size. Give bytes, such as 60000, 60kB or 2MiB.")
    number, prefix, binary = match.groups()
    power = "kmg".index(prefix.lower()) + 1 if prefix else 0
    return round(float(number) * math.pow(1024 if binary else 1000, power))
