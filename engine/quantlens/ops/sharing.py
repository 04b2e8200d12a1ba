"""Layers that read the same stored weights: prefill's and decode's, or a tied embedding's."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

from quantlens.graph import Graph, Operator, OperatorId, Tensor, Use
from quantlens.graph.memo import per_graph
from quantlens.ops.table import spec_for


class Reader(NamedTuple):
    """A layer with its one tensor of float weights."""

    layer: Operator
    use: Use
    weights: Tensor

    @property
    def is_lookup(self) -> bool:
        return spec_for(self.layer).table


Sharing = Mapping[OperatorId, Sequence[Reader]]


@per_graph
def shared_weights(graph: Graph) -> Sharing:
    """For each layer that shares its weights, all of their readers in running order."""
    by_buffer: dict[Hashable, list[Reader]] = defaultdict(list)
    for reader in weight_readers(graph):
        by_buffer[reader.weights.data, reader.weights.shape].append(reader)
    groups = filter(are_apart, by_buffer.values())
    return {reader.layer.id: group for group in groups for reader in group}


def weight_readers(graph: Graph) -> Iterator[Reader]:
    subgraphs = (each for each in graph.subgraphs if each.index not in graph.decompositions)
    for layer in (operator for subgraph in subgraphs for operator in subgraph.operators):
        spec = spec_for(layer)
        slots = spec.weight_slots(layer, graph) if spec.table or len(spec.weights) == 1 else ()
        for slot in slots:
            weights = graph.operand(layer, slot)
            if weights.is_float and weights.has_values and not weights.is_variable:
                yield Reader(layer, layer.use(slot), weights)


def are_apart(readers: Sequence[Reader]) -> bool:
    """Whether they are in several subgraphs, or are a lookup and a layer that multiplies.

    Other layers with the same weights, such as the steps of a cell, may each have their own form.
    """
    return len({(each.layer.subgraph, each.is_lookup) for each in readers}) > 1


def has_other_readers(graph: Graph, layer: Operator) -> bool:
    """Whether changing this layer's weights alone would make the model store them twice."""
    return len(graph.uses(str(layer.inputs[1]))) > 1 or layer.id in shared_weights(graph)
