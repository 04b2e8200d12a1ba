"""What the judge finds: the verdict, the error of each output, and top-1 where there are labels."""

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from quantlens._util import text
from quantlens.graph import Array, TensorId
from quantlens.metrics.verdict import Verdict, verdict_json

if TYPE_CHECKING:
    from quantlens.metrics.gallery import Gallery

# Stands for a NaN or an infinity: far worse than any rounding, yet it can be added and ranked.
RUINED = 1e6


def decibels(noise: float) -> float:
    """The signal to error, given the error's power as a share of the signal's."""
    if noise == 0:
        return math.inf
    return -10 * math.log10(noise) if noise < math.inf else -math.inf


@dataclass(frozen=True)
class OutputError:
    id: TensorId
    name: str
    # For real values: the error's power as a share of the signal's, and its standard error.
    noise: float | None = None
    noise_uncertainty: float = 0.0
    largest: float | None = None  # The largest error of one real value.
    has_new_nan: bool = False
    equal: float | None = None  # For other outputs, such as indices: the share that is the same.

    @property
    def sqnr(self) -> float | None:
        return None if self.noise is None else decibels(self.noise)

    def to_json(self) -> dict[str, Any]:
        figures = {"sqnr": self.sqnr, "largest": self.largest, "equal": self.equal}
        finite = {key: each if each is None else text.finite(each) for key, each in figures.items()}
        return {"id": self.id, "name": self.name, **finite}


@dataclass(frozen=True)
class Top1:
    """The share of the labelled samples that each model gets right."""

    reference: float
    other: float
    drop_uncertainty: float  # One standard error of `drop`.

    @property
    def drop(self) -> float:
        """In points. It is rounded so that a drop which is exactly on a budget meets it."""
        return round(100 * (self.reference - self.other), 9)


@dataclass(frozen=True)
class Comparison:
    kernels: str
    outputs: tuple[OutputError, ...]
    top1: Top1 | None
    not_finite: tuple[str, ...]  # The samples on which the source itself gives NaN.
    verdict: Verdict | None = field(compare=False)  # Of the signature that does worst.
    losses: Array = field(compare=False)  # Of each sample's smooth reading, if that was asked for.
    noise_by_sample: Array = field(compare=False)  # In the sample's worst output.
    gallery: "Gallery | None" = field(default=None, compare=False)  # If the outputs were kept.

    @property
    def samples(self) -> int:
        return len(self.losses)

    @property
    def worst(self) -> OutputError | None:
        """The real-valued output with the most error."""
        real = (each for each in self.outputs if each.noise is not None)
        return max(real, key=lambda each: each.noise or 0, default=None)

    @property
    def sqnr(self) -> float | None:
        return self.worst.sqnr if self.worst else None

    @property
    def sqnr_by_name(self) -> dict[str, float]:
        """Of the real-valued outputs. A name that repeats is followed by its id."""
        real = {each: each.sqnr for each in self.outputs if each.sqnr is not None}
        names = [each.name for each in real]
        return {
            each.name if names.count(each.name) == 1 else f"{each.name} ({each.id})": sqnr
            for each, sqnr in real.items()
        }

    def to_json(self) -> dict[str, Any]:
        top1 = self.top1 and {"reference": self.top1.reference, "other": self.top1.other}
        outputs = [each.to_json() for each in self.outputs]
        details = {
            "samples": self.samples,
            "outputs": outputs,
            "top1": top1,
            "kernels": self.kernels,
        }
        return verdict_json(self.verdict) | details
