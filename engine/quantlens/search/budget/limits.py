"""What the user asks for."""

import math
import operator
import re
from dataclasses import dataclass
from typing import Any, Literal

from quantlens._util import text
from quantlens._util.errors import InputError
from quantlens.metrics.comparison import decibels
from quantlens.search.trials import Point

_SIZE = re.compile(r"(\d+(?:\.\d+)?)\s*(?:([kmg])(i)?)?b?", re.IGNORECASE)
# In standard errors. The smallest recipe that passes is often one that the samples flatter.
_MARGIN = 1.5


_OF_QUALITY = ("min_agreement", "min_sqnr", "max_drop")  # The first that is given ranks recipes.


@dataclass(frozen=True)
class Limit:
    kind: Literal["max_size", "max_latency", "max_arena", "min_agreement", "min_sqnr", "max_drop"]
    value: float

    def __post_init__(self) -> None:
        if not math.isfinite(self.value):
            raise InputError(f"A budget cannot be {self.value}. Give a finite number.")
        if self.kind in ("max_size", "max_arena") and self.value < 1:
            raise InputError("No model fits in no bytes. Give a size above 0.")
        if self.kind == "max_latency" and self.value <= 0:
            raise InputError("A latency is a share of the source's, such as 0.8. Give one above 0.")
        if self.kind == "max_drop" and not 0 <= self.value <= 100:
            raise InputError(f"Top-1 cannot drop by {self.value:g} points. Give 0 to 100.")
        if self.kind == "min_agreement" and not 0 <= self.value <= 100:
            raise InputError(f"An agreement cannot be {self.value:g}. Give 0 to 100.")

    def shortfall(self, point: Point, cautiously: bool) -> float:
        """As a share of the limit. `cautiously` adds a margin for what other samples may give."""
        excess = self._figure(point, cautiously) - self.value
        return (excess if self.kind.startswith("max") else -excess) / (abs(self.value) or 1)

    def _figure(self, point: Point, cautiously: bool) -> float:
        verdict, worst, top1 = point.comparison.verdict, point.comparison.worst, point.top1
        match self.kind:
            case "max_size":
                return point.bytes
            case "max_latency":
                return point.costs.latency or math.inf
            case "max_arena":
                return point.costs.arena or math.inf
            case "min_agreement":
                margin = (verdict.uncertainty or 0) if cautiously and verdict else 0
                return (point.agreement or 0) - margin
            case "min_sqnr" if cautiously and worst and worst.noise:
                return decibels(worst.noise + _MARGIN * worst.noise_uncertainty)
            case "min_sqnr":
                return point.sqnr
        assert top1 is not None
        # A gain is luck, and buys no margin.
        return max(top1.drop, 0) + top1.drop_uncertainty if cautiously else top1.drop

    def __str__(self) -> str:
        value, size = self.value, text.count(int(self.value), "byte")
        return {
            "max_size": f"at most {size}",
            "max_latency": f"at most {value:g} of the source's latency",
            "max_arena": f"an arena of at most {size}",
            "min_agreement": f"an agreement of at least {value:g}",
            "min_sqnr": f"at least {value:g} dB",
            "max_drop": f"a top-1 drop of at most {value:g} {'point' if value == 1 else 'points'}",
        }[self.kind]


class Budget:
    """With a limit on quality, the smallest file within all the limits wins. Else the best does."""

    def __init__(self, **values: Any) -> None:
        self.values = {kind: value for kind, value in values.items() if value is not None}
        self._limits = [Limit(*each) for each in self.values.items()]  # type: ignore[arg-type]
        self._measure = next((kind for kind in _OF_QUALITY if kind in self.values), None)

    @property
    def limits_quality(self) -> bool:
        return self._measure is not None

    def is_met(self, point: Point, cautiously: bool = False) -> bool:
        return self.shortfall(point, cautiously) == 0

    def is_good_enough(self, point: Point) -> bool:
        """In quality alone, with a margin."""
        return all(
            each.shortfall(point, True) <= 0 for each in self._limits if each.kind in _OF_QUALITY
        )

    def shortfall(self, point: Point, cautiously: bool = False) -> float:
        return sum(max(each.shortfall(point, cautiously), 0) for each in self._limits)

    def quality(self, point: Point) -> tuple[float, float]:
        """More is better. Whole samples that agree are too coarse to rank by, unless asked for."""
        verdict = point.comparison.verdict
        if self._measure == "max_drop" and point.top1:
            return -point.top1.drop, point.sqnr
        is_fine = self._measure is None and verdict and not verdict.task.counts_whole_samples
        return (
            point.agreement or 0
        ) if is_fine or self._measure == "min_agreement" else 0, point.sqnr

    def beats(self, point: Point, other: Point) -> bool:
        """Whether it is at least as good on every count, and better on one."""
        ours, theirs = (
            (each.bytes, each.costs.latency or each.costs.time, each.costs.arena or 0)
            for each in (point, other)
        )
        is_no_worse = all(map(operator.le, ours, theirs)) and self.quality(point) >= self.quality(
            other
        )
        differs = (ours, self.quality(point)) != (theirs, self.quality(other))
        return is_no_worse and differs and self.shortfall(point) <= self.shortfall(other)

    def __str__(self) -> str:
        return text.listing(map(str, self._limits))


def parse_size(size: str) -> int:
    match = _SIZE.fullmatch(size.strip())
    if not match:
        raise InputError(f"{size!r} is not a size. Give bytes, such as 60000, 60kB or 2MiB.")
    number, prefix, binary = match.groups()
    power = "kmg".index(prefix.lower()) + 1 if prefix else 0
    return round(float(number) * math.pow(1024 if binary else 1000, power))
