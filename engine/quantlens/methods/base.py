"""What an accuracy method is: the data that it needs, and the steps in which it acts."""

from collections.abc import Callable, Mapping, Sequence
from enum import Enum, IntEnum, auto
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from quantlens.calibrate import Stats
from quantlens.calibrate.sensitivity import Sensitivities
from quantlens.graph import Graph, Operator, TensorId
from quantlens.passes.base import Pass
from quantlens.plan.draft import Draft, TensorRange
from quantlens.recipe import Recipe

if TYPE_CHECKING:
    from quantlens.methods.layerwise import Visitor


class Needs(Enum):
    NOTHING = auto()
    STATISTICS = auto()  # Histograms and channel means, which a statistics file also holds.
    SAMPLES = auto()  # The data itself, to run the model on.
    SENSITIVITY = auto()  # Each tensor's, which takes a backward pass over the samples.


class Stage(IntEnum):
    """The order in which the search tries methods, which is that of their cost in time."""

    RANGES = auto()
    RESCALING = auto()
    FITTING = auto()


class Trial(NamedTuple):
    """How the search tries a method. It is kept only if the judge finds that it helps."""

    settings: Mapping[str, Any]
    stage: Stage = Stage.RANGES
    only_for_best: bool = False  # effort=auto leaves it out, since it seldom earns its time.
    # Set for the trial alone: the error of 4-bit weights would drown that of the activations.
    conditions: Mapping[str, Any] = {"weight_bits": 8}
    # Whether it is worth trying on this source with this recipe.
    suits: Callable[[Graph, Recipe], bool] = lambda source, recipe: True


def has_4_bits(recipe: Recipe) -> bool:
    """For the model, or by a rule."""
    return 4 in recipe.values_of("weight_bits")


class Measurements(Protocol):
    """What is known of the model's values so far."""

    @property
    def stats(self) -> Stats: ...

    def sensitivities(self, graph: Graph) -> Sensitivities: ...


class Method:
    """A method overrides the steps in which it acts. They are listed in running order."""

    setting: str
    off: object = False  # The value of its setting that turns it off.
    needs = Needs.STATISTICS
    counts_when_off = False  # Whether finding the places for its rewrite is cheap.
    # For slow work on each operator's real inputs, between a first plan and the final one.
    visitor: "Visitor | None" = None

    @property
    def trials(self) -> Sequence[Trial]:
        return (Trial({self.setting: True}, only_for_best=True),)

    def rewrite(self, measured: Measurements) -> Pass[Any] | None:
        """A pass over the float graph, which runs once that graph is measured, if it needs that."""
        return None

    def choose_ranges(self, draft: Draft) -> Mapping[TensorId, TensorRange]:
        """The ranges to use in place of some of the draft's."""
        return {}

    def adjust_layers(self, draft: Draft, operators: Sequence[Operator]) -> None:
        """Change the decisions for these operators, once their scales are known."""
