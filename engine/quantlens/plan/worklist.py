"""The part of a model that is being planned: all of it, or what an edit reaches."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from quantlens.graph import Graph, Operator, TensorId, Use


@dataclass(frozen=True)
class Worklist:
    operators: Sequence[Operator]  # In running order.
    tensors: Collection[TensorId]  # How these are written is decided; their writers are above.
    exits: Sequence[Use]  # Where those tensors leave their subgraphs.
    reads: Sequence[Use]  # The operators' inputs, and the exits.

    @classmethod
    def of(cls, graph: Graph, operators: Sequence[Operator], tensors: Iterable[TensorId]) -> Self:
        written = {*tensors, *(id for operator in operators for id in operator.outputs)}
        exits = [
            use for each in graph.subgraphs for use in each.output_uses() if use.tensor in written
        ]
        reads = [use for operator in operators for use in operator.uses()]
        return cls(operators, written, exits, reads + exits)
