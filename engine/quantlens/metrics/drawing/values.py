"""The parts of a drawing. Places are shares of their panel, from its top left corner."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import ClassVar, NamedTuple

from quantlens.graph import Array


class Mark(StrEnum):
    """What a part shows, which decides its colour."""

    SAME = "same"  # The two models agree on it.
    DIFFERS = "differs"
    LABEL = "label"  # It comes from the true labels.
    PLAIN = "plain"


class Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float
    caption: str
    mark: Mark


class Dot(NamedTuple):
    x: float
    y: float
    mark: Mark


@dataclass(frozen=True, eq=False)
class Picture:
    kind: ClassVar[str] = "picture"

    pixels: Array  # Height × width × 3 bytes.
    boxes: Sequence[Box] = ()
    dots: Sequence[Dot] = ()

    @property
    def aspect(self) -> float:
        """The width over the height. A long strip, such as a spectrogram, is shown less long."""
        height, width, _ = self.pixels.shape
        return float(min(max(width / height, 1 / 3), 3))


class Bar(NamedTuple):
    name: str
    share: float  # Its length, from 0 to 1.
    figure: str
    mark: Mark


@dataclass(frozen=True)
class Bars:
    kind: ClassVar[str] = "bars"

    bars: Sequence[Bar]


class Curve(NamedTuple):
    heights: Array  # From 0 at the panel's `low` to 1 at its `high`.
    mark: Mark


@dataclass(frozen=True, eq=False)
class Curves:
    kind: ClassVar[str] = "curves"

    curves: Sequence[Curve]  # The last lies on top.
    low: float
    high: float


class Word(NamedTuple):
    text: str
    mark: Mark = Mark.PLAIN


@dataclass(frozen=True)
class Words:
    """Running text. Each word holds its own spaces."""

    kind: ClassVar[str] = "words"

    words: Sequence[Word]


Panel = Picture | Bars | Curves | Words


class Key(NamedTuple):
    """One entry of a legend."""

    meaning: str
    colour: Mark | str  # Or a colour in a picture's own pixels, as #rrggbb.


@dataclass(frozen=True, eq=False)
class Drawing:
    summary: str  # A sentence on how the two differ.
    reference: Panel
    candidate: Panel
    others: dict[str, Panel] = field(default_factory=dict)  # By title, such as "Difference".
    legend: Sequence[Key] = ()

    @property
    def panels(self) -> dict[str, Panel]:
        return {"Float": self.reference, "Quantized": self.candidate, **self.others}
