"""What an accuracy method is: the data that it needs, and the steps in which it acts."""

from collections.abc import Callable, Mapping, Sequence
from enum import Enum, auto
from typing import TYPE_CHECKING, Any, NamedTuple

from quantlens.calibrate import Stats
from quantlens.graph import Operator, TensorId
from quantlens.passes.base import Pass
from quantlens.plan.draft import Draft, TensorRange

if TYPE_CHECKING:
    from quantlens.methods.layerwise import Visitor


class Needs(Enum):
    STATISTICS = auto()  # Histograms and channel means, which a statistics file also holds.
    SAMPLES = auto()  # The data itself, to run the model on.


class Trial(NamedTuple):
    """How effort=best tries a method."""

    settings: Mapping[str, Any]
    # The gain that it must show, in standard errors. A few dozen samples measure a gain only to
    # about 1 dB, so a method that seldom hurts has the benefit of the doubt. With None it is not
    # tried, since it checks its own gain as it runs.
    least_gain: float | None = -1.0
    # Set for the trial alone: the error of 4-bit weights would drown that of the activations.
    conditions: Mapping[str, Any] = {"weight_bits": 8}


class Method:
    """A method overrides the steps in which it acts. They are listed in running order."""

    setting: str
    off: object = False  # The value of its setting that turns it off.
    needs = Needs.STATISTICS
    # For slow work on each operator's real inputs, between a first plan and the final one.
    visitor: "Visitor | None" = None

    @property
    def trials(self) -> Sequence[Trial]:
        return (Trial({self.setting: True}),)

    def rewrite(self, measured: Callable[[], Stats]) -> Pass[Any] | None:
        """A pass over the float graph, which runs once that graph has been measured."""
        return None

    def choose_ranges(self, draft: Draft) -> Mapping[TensorId, TensorRange]:
        """The ranges to use in place of some of the draft's."""
        return {}

    def adjust_layers(self, draft: Draft, operators: Sequence[Operator]) -> None:
        """Change the decisions for these operators, once their scales are known."""
