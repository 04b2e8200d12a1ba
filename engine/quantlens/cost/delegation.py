"""How LiteRT shares a model out between XNNPACK and its builtin kernels."""

from collections import defaultdict
from collections.abc import Mapping, Set
from dataclasses import dataclass

from quantlens.graph import Graph, Operator, OperatorId, Subgraph
from quantlens.reasons import Reason
from quantlens.reasons.speed import NOT_ON_XNNPACK
from quantlens.targets import xnnpack
from quantlens.targets.xnnpack import Declined

_READ_ELSEWHERE = Declined("an operator that it declines reads the result")
# LiteRT keeps these in their order, as it does any operator that touches a variable.
_WITH_SIDE_EFFECTS = ("CALL_ONCE", "IF", "WHILE")


@dataclass(frozen=True)
class Delegation:
    partitions: int  # The pieces of the first subgraph that XNNPACK runs.
    declined: Mapping[OperatorId, Reason]  # Of every subgraph, in running order.


def delegation(graph: Graph) -> Delegation:
    found: dict[OperatorId, Declined | None] = {}
    for operator in reversed(list(graph.operators.values())):  # Readers come before writers.
        if operator.kind == "VAR_HANDLE" or xnnpack.unpacks_once(operator, graph):
            uses = graph.uses(operator.outputs[0])
            is_needed = any(found.get(use.reader, _READ_ELSEWHERE) for use in uses)
            found[operator.id] = _READ_ELSEWHERE if is_needed else None
        else:
            found[operator.id] = xnnpack.declined(operator, graph)
    declined = {
        id: NOT_ON_XNNPACK(operator=operator.label, why=cause.why, fix=cause.fix)
        for id, operator in graph.operators.items()
        if (cause := found[id])
    }
    return Delegation(_partitions(graph.subgraphs[0], declined.keys()), declined)


def _partitions(subgraph: Subgraph, declined: Set[OperatorId]) -> int:
    """The two sides take turns, and each runs all of its operators that have their inputs."""
    if not subgraph.operators:
        return 0
    starts_builtin = subgraph.operators[0].id in declined
    ready_at: dict[str, int] = defaultdict(int)  # The turn that makes each tensor.
    last_effect, turns = 0, set()
    for operator in subgraph.operators:
        has_effect = _has_side_effect(operator, subgraph)
        earliest = [ready_at[use.tensor] for use in operator.uses()]
        turn = max([*earliest, last_effect if has_effect else 0])
        is_builtin = operator.id in declined
        if (turn % 2 == 0) != (is_builtin == starts_builtin):
            turn += 1
        ready_at.update(dict.fromkeys(operator.outputs, turn))
        if has_effect:
            last_effect = turn
        if not is_builtin:
            turns.add(turn)
    return len(turns)


def _has_side_effect(operator: Operator, subgraph: Subgraph) -> bool:
    tensors = (subgraph.tensors[id] for id in (*operator.inputs, *operator.outputs) if id)
    return operator.kind in _WITH_SIDE_EFFECTS or any(each.dtype == "resource" for each in tensors)
