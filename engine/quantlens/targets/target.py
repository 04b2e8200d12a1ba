"""The columns of a target. Their defaults are LiteRT's, which the operator table describes."""

from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from quantlens.graph import Graph, Operator, Tensor
from quantlens.ops.spec import Kernel
from quantlens.targets.stand_in import Rewrite

if TYPE_CHECKING:
    from quantlens.recipe import Recipe, Settings


class Objection(NamedTuple):
    why: str  # A clause.
    fix: str  # A sentence.
    tool: str = "TFLite Micro"  # The one that refuses.


# Finds what is wrong with an operator of an export.
OperatorCheck = Callable[[Operator, Graph], Objection | None]
# Narrows an operator's kernel, given by its name and LiteRT's form of it, to what the target runs.
Restrict = Callable[[Operator, Graph, str, Kernel, "Settings"], Kernel]


class Firmware(NamedTuple):
    """What a device's firmware needs to be told of an export."""

    resolver: Callable[[int], str]  # Declares room for so many operators, in C++.
    registration: Callable[[Operator], str]
    file_refusal: Callable[[str, bool], str | None]  # By format, and whether it is over 2 GB.
    runs_on_micro: bool  # As it is, with no compiler in between.
    array_warnings: tuple[str, ...] = ()  # For an export as a C array.


class Npu(NamedTuple):
    on_cpu: OperatorCheck
    kind: str  # Of the operator that its compiler puts in place of those that it takes.
    registration: str


@dataclass(frozen=True)
class Target:
    modes: Mapping[str, str] = field(default_factory=dict)  # What stands in for those it lacks.
    only_int8: Set[str] = frozenset()  # The kinds that are int8 in every integer mode.
    restrict: Restrict = lambda operator, graph, name, kernel, settings: kernel
    same_scale: Set[str] = frozenset()  # The kinds that keep their input's parameters only here.
    integer_edges: bool = False  # Inputs and outputs default to the type of the mode.
    fixed_shapes: bool = False  # It cannot resize a model.
    rewrites: Sequence[Rewrite] = ()  # In running order.
    # Why its integer LSTM can neither start from a given state nor hand its own on, as a clause.
    loses_lstm_state: str | None = None
    refusal: OperatorCheck | None = None
    warnings: Callable[["Target", "Recipe", Graph], Iterable[str]] = lambda *_: ()
    firmware: Firmware | None = None
    npu: Npu | None = None

    @property
    def is_device(self) -> bool:
        """If not, it is LiteRT with XNNPACK."""
        return self.firmware is not None

    def mode(self, kind: str, asked: str) -> str:
        narrowed = kind in self.only_int8 and asked == "int16x8"
        return "int8" if narrowed else self.modes.get(asked, asked)


def operand(operator: Operator, slot: int, graph: Graph) -> Tensor:
    return graph.tensors[str(operator.inputs[slot])]


def is_computed(operator: Operator, slot: int, graph: Graph) -> bool:
    return operator.input(slot) is not None and not operand(operator, slot, graph).data


def tensors_of(operator: Operator, graph: Graph) -> list[Tensor]:
    return [graph.tensors[id] for id in (*operator.inputs, *operator.outputs) if id]


def has_scales(tensor: Tensor) -> bool:
    """More than one: for channels or for blocks."""
    return bool(tensor.details or (tensor.params and tensor.params.scale.size > 1))


def integers(operator: Operator, slot: int, graph: Graph) -> list[int]:
    """A constant operand's values; empty if it is computed or omitted."""
    tensor = graph.tensors.get(str(operator.input(slot)))
    return list(map(int, tensor.values().flat)) if tensor and tensor.has_values else []
