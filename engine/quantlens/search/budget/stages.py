"""The parts of a model that tuning chooses types for, and the choices."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from quantlens.graph import Graph, Operator, OperatorId, TensorId
from quantlens.ops import spec_for
from quantlens.plan import Plan
from quantlens.plan.decision import UNCHANGED
from quantlens.plan.summary import is_layer

WIDE, FLOAT = "int16x8", "float"


class Level(NamedTuple):
    mode: str  # Of a stage's layer.
    tail_mode: str
    weight_bits: int = 8


@dataclass(eq=False)
class Stage:
    """A layer, and the operators that follow it up to the next layers."""

    layers: list[Operator] = field(default_factory=list)  # Several if they share weights.
    movers: list[Operator] = field(default_factory=list)  # They only rearrange its output.
    tail: list[Operator] = field(default_factory=list)  # Such as a residual ADD and a layer norm.

    @property
    def operators(self) -> list[Operator]:
        return [*self.layers, *self.movers, *self.tail]

    def modes(self, level: Level) -> Iterator[tuple[OperatorId, str]]:
        yield from ((each.id, level.mode) for each in (*self.layers, *self.movers))
        yield from ((each.id, level.tail_mode) for each in self.tail)


def find_stages(plan: Plan) -> list[Stage]:
    """The stages in running order. An operator belongs to the latest stage that it reads from."""
    graph = plan.graph
    stages = [Stage()]  # For what comes before any layer.
    by_weights: dict[Hashable, int] = {}
    made_in: dict[TensorId, int] = {}
    from_layer: set[TensorId] = set()
    for operator in graph.operators.values():
        sources = [id for id in operator.inputs if id in made_in]
        index = max((made_in[id] for id in sources), default=0)
        if plan.operators[operator.id].kernel == UNCHANGED:
            if not sources:
                continue
        elif is_layer(operator, graph):
            index = by_weights.setdefault(_weights_of(operator, graph), len(stages))
            if index == len(stages):
                stages.append(Stage())
            stages[index].layers.append(operator)
            from_layer.update(operator.outputs)
        elif spec_for(operator).same_scale and sources and from_layer.issuperset(sources):
            stages[index].movers.append(operator)
            from_layer.update(operator.outputs)
        else:
            stages[index].tail.append(operator)
        made_in |= dict.fromkeys(operator.outputs, index)
    return [stage for stage in stages if stage.operators]


def _weights_of(layer: Operator, graph: Graph) -> Hashable:
    slot = next(iter(spec_for(layer).weight_slots(layer, graph)), None)
    weights = None if slot is None else graph.stored_form(str(layer.inputs[slot])).data
    return weights or layer.id
