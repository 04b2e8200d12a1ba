"""What a pass is. Finding is apart from rewriting, so that one that is off can still be counted."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from quantlens.graph import Graph, OperatorId, TensorId
from quantlens.reasons import Reason
from quantlens.recipe import Selection

M = TypeVar("M", bound="Match")


@dataclass(frozen=True, eq=False, kw_only=True)
class Match:
    """A place that a pass recognised. A pass subclasses it to keep what it found there."""

    operators: tuple[OperatorId, ...]
    reason: Reason  # Shown on the tensors that the rewrite removes; for a near miss, why not.
    near_miss: bool = False


@dataclass(frozen=True)
class Rewritten:
    graph: Graph
    # For a removed tensor, those that now stand for it: rules and the selection follow this.
    became: Mapping[TensorId, tuple[TensorId, ...]] = field(default_factory=dict)
    # For a tensor that is still there, what the pass did to it.
    changed: Mapping[TensorId, Reason] = field(default_factory=dict)
    # For a tensor whose writer was taken apart, the results of the other parts.
    made_with: Mapping[TensorId, tuple[TensorId, ...]] = field(default_factory=dict)
    # For a new tensor, an old one whose range covers it, in case statistics lack the new one.
    bounded_by: Mapping[TensorId, TensorId] = field(default_factory=dict)


def _no_objection(graph: Graph, match: Any, selection: Selection) -> Reason | None:
    return None


@dataclass(frozen=True)
class Pass(Generic[M]):
    """`find` and `rewrite` are cached by graph, so they must not depend on the recipe."""

    setting: str  # The key of its toggle.
    find: Callable[[Graph], Sequence[Match]]  # Each is an `M`, or a near miss.
    rewrite: Callable[[Graph, Sequence[M]], Rewritten]
    objection: Callable[[Graph, M, Selection], Reason | None] = _no_objection
    # Where this is false, the match is skipped and no reason is shown.
    is_needed: Callable[[Graph, M, Selection], bool] = lambda graph, match, selection: True
    # The operators that get 16-bit activations when this objection keeps a match unchanged.
    widens: Callable[[Graph, M, Reason], Iterable[OperatorId]] = lambda graph, match, reason: ()
    rounds: int = 1  # It runs again on its own result until it finds nothing, at most so often.
    # A delegate may run a composite by its name alone, so its decomposition has to stay as it is.
    enters_composites: bool = False
