"""The part of `fold_constants` that moves weights into the loop or branch that uses them.

Handed in as an argument, a weight looks like an activation: one scale, and no stored bias.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from quantlens.graph import Graph, Operator, Subgraph, Tensor, TensorId
from quantlens.passes.base import Match
from quantlens.reasons.weights import MOVED_INSIDE

T = TypeVar("T")


@dataclass(frozen=True, eq=False, kw_only=True)
class ConstantArgument(Match):
    position: int  # Among the callees' inputs.
    stored: TensorId
    copies: tuple[Tensor, ...]  # The tensors that received it, now constants themselves.


def find_constant_arguments(
    graph: Graph, folded: Mapping[TensorId, Tensor]
) -> Iterator[ConstantArgument]:
    constants = dict(folded)
    calls = Counter(index for operator in graph.operators.values() for index in operator.callees)
    calls.update(entry.index for entry in graph.entries)
    pending = [entry for entry in graph.entries if calls[entry.index] == 1]
    for subgraph in pending:  # Callers first, so that a weight can pass through several levels.
        for operator in subgraph.operators:
            callees = [graph.subgraphs[index] for index in operator.callees]
            if operator.kind not in ("WHILE", "IF") or any(calls[c.index] > 1 for c in callees):
                continue
            pending += callees
            for position, id in enumerate(_arguments(operator)):
                value = constants.get(str(id)) or graph.tensors[str(id)]
                receivers = _receivers(graph, operator, callees, position)
                if value.is_float and value.has_values and receivers:
                    copies = tuple(
                        replace(
                            graph.tensors[each],
                            shape=value.shape,
                            shape_signature=None,
                            data=value.data,
                        )
                        for each in receivers
                    )
                    constants |= {copy.id: copy for copy in copies}
                    yield ConstantArgument(
                        operators=(operator.id,),
                        reason=MOVED_INSIDE(operator=operator.label),
                        position=position,
                        stored=value.id,
                        copies=copies,
                    )


def _arguments(operator: Operator) -> tuple[TensorId | None, ...]:
    return operator.inputs[1:] if operator.kind == "IF" else operator.inputs


def _receivers(
    graph: Graph, operator: Operator, callees: Sequence[Subgraph], position: int
) -> list[TensorId]:
    """The tensors that hold an argument's value; none if it changes, or is also a result."""
    receivers = [callee.inputs[position] for callee in callees]
    handed_back = 0
    if operator.kind == "WHILE":
        if callees[1].outputs[position] != receivers[1]:
            return []
        receivers.append(operator.outputs[position])
        handed_back = 1
    exits = sum(use.reader not in graph.operators for id in receivers for use in graph.uses(id))
    return receivers if exits == handed_back else []


def move_inside(graph: Graph, arguments: Sequence[ConstantArgument]) -> Graph:
    positions = defaultdict(set)
    for argument in arguments:
        positions[argument.operators[0]].add(argument.position)
    callers = {
        index: graph.operators[id] for id in positions for index in graph.operators[id].callees
    }
    copies = [copy for argument in arguments for copy in argument.copies]

    def without(items: Sequence[T], caller: Operator | None, first: int = 0) -> tuple[T, ...]:
        dropped = positions.get(caller.id, ()) if caller else ()
        return tuple(item for index, item in enumerate(items, -first) if index not in dropped)

    def shortened(operator: Operator) -> Operator:
        if operator.id not in positions:
            return operator
        if operator.kind == "IF":
            return replace(operator, inputs=without(operator.inputs, operator, first=1))
        return replace(
            operator,
            inputs=without(operator.inputs, operator),
            outputs=without(operator.outputs, operator),
        )

    def rewritten(subgraph: Subgraph) -> Subgraph:
        caller = callers.get(subgraph.index)
        is_body = caller and caller.kind == "WHILE" and caller.callees[1] == subgraph.index
        return subgraph.rewritten(
            map(shortened, subgraph.operators),
            (copy for copy in copies if copy.id in subgraph.tensors),
            inputs=without(subgraph.inputs, caller),
            outputs=without(subgraph.outputs, caller if is_body else None),
        )

    return graph.with_subgraphs(map(rewritten, graph.subgraphs))
