"""The columns of a target. Their defaults are LiteRT's, which the operator table describes."""

from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass, field
from typing import NamedTuple

from quantlens.graph import Graph, Operator, Tensor
from quantlens.ops.spec import Kernel
from quantlens.recipe import Settings


class Objection(NamedTuple):
    why: str  # A clause.
    fix: str  # A sentence.
    tool: str = "TFLite Micro"  # The one that refuses.


# Judges an operator of an export.
Judge = Callable[[Operator, Graph], Objection | None]
# Narrows an operator's kernel, given by its name and LiteRT's form of it, to what the target runs.
Restrict = Callable[[Operator, Graph, str, Kernel, Settings], Kernel]


def _nothing(*_: object) -> None:
    return None


@dataclass(frozen=True)
class Target:
    # TFLite Micro cannot resize a model, has no hybrid layers, and unpacks only int8 at one scale.
    is_micro: bool = False
    modes: Mapping[str, str] = field(default_factory=dict)  # What stands in for those it lacks.
    only_int8: Set[str] = frozenset()  # The kinds that are int8 in every integer mode.
    restrict: Restrict = lambda operator, graph, name, kernel, settings: kernel
    same_scale: Set[str] = frozenset()  # The kinds that keep their input's parameters only here.
    refusal: Judge = _nothing
    on_cpu: Judge | None = None  # Only beside an NPU.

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
