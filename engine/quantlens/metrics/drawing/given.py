"""What a task may draw beside the outputs: the sample's input, its label, and the names."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from quantlens.data.annotations import Boxes
from quantlens.data.sample import Tokens
from quantlens.data.tokenizer import Tokenizer
from quantlens.graph import Array
from quantlens.metrics.drawing.values import Panel, Picture

_BLANK_SIDE, _BLANK_GREY = 64, 96


class OtherSample(NamedTuple):
    name: str
    reference: Sequence[Array]
    candidate: Sequence[Array]


@dataclass(frozen=True, eq=False)
class Given:
    input: Panel | None = None
    label: Array | Boxes | None = None
    class_names: Mapping[int, str] = field(default_factory=dict)
    is_bgr: bool = False  # Whether the model takes, and so presumably gives, blue first.
    other_samples: Callable[[], Iterable[OtherSample]] = tuple
    tokens: Tokens | None = None
    tokenizer: Tokenizer | None = None

    @property
    def photo(self) -> Array:
        """Something to draw on: a blank, if the input is no picture."""
        if isinstance(self.input, Picture):
            return self.input.pixels
        return np.full((_BLANK_SIDE, _BLANK_SIDE, 3), _BLANK_GREY, np.uint8)

    @property
    def input_panel(self) -> dict[str, Panel]:
        return {"Input": self.input} if self.input else {}

    def class_name(self, index: int) -> str:
        return self.class_names.get(index) or f"class {index}"

    def as_two_classes(self, absent: str, present: str) -> Self:
        """For a model with one score, whose one name, if any, is that of what it finds."""
        if 1 in self.class_names:
            return self
        return replace(self, class_names={0: absent, 1: self.class_names.get(0, present)})
