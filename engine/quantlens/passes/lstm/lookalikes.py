"""Near misses: GRUs, and the operators on which a reason for not fusing is shown."""

from itertools import permutations

from quantlens.graph import Graph, Operator, TensorId
from quantlens.passes.base import Match
from quantlens.passes.lstm.cuts import REACH
from quantlens.reasons import Reason
from quantlens.reasons import passes as why


def operands(graph: Graph, id: TensorId, kind: str) -> tuple[TensorId, ...]:
    """The inputs of the tensor's writer, if that is of this kind and applies no activation."""
    writer = graph.writers.get(id)
    if writer is None or writer.kind != kind or writer.option("fusedActivationFunction"):
        return ()
    return tuple(filter(None, writer.inputs))


def near_miss(graph: Graph, last: Operator, state: TensorId, reason: Reason) -> Match:
    operators = tuple(operator.id for operator in _back_to_weights(graph, last, state))
    return Match(operators=operators, reason=reason, near_miss=True)


def _back_to_weights(graph: Graph, last: Operator, state: TensorId) -> list[Operator]:
    found = [last]
    for operator in found:
        for id in operator.inputs if operator.kind != "FULLY_CONNECTED" else ():
            writer = graph.writers.get(id) if id and id != state else None
            if writer and writer not in found and len(found) < REACH:
                found.append(writer)
    return found


def find_gru(graph: Graph, last: Operator) -> Match | None:
    """A gate mixes the state with a candidate, which a second gate has a part in."""
    for one, other in permutations(operands(graph, last.outputs[0], "ADD"), 2):
        for gate, mixed in permutations(operands(graph, one, "MUL"), 2):
            if not operands(graph, gate, "LOGISTIC"):
                continue
            for state, candidate in permutations(_mixed(graph, gate, mixed, other), 2):
                if _is_reset(graph, candidate):
                    return near_miss(graph, last, state, why.GRU())
    return None


def _mixed(graph: Graph, gate: TensorId, mixed: TensorId, other: TensorId) -> tuple[TensorId, ...]:
    """The a and b of `gate * a + (1 - gate) * b`, or of `gate * (a - b) + b`."""
    for complement, second in permutations(operands(graph, other, "MUL"), 2):
        if operands(graph, complement, "SUB")[1:] == (gate,):
            return mixed, second
    difference = operands(graph, mixed, "SUB")
    return difference if other in difference else ()


def _is_reset(graph: Graph, candidate: TensorId) -> bool:
    writer = graph.writers.get(candidate)
    reached = list(filter(None, writer.inputs)) if writer else []
    for id in reached:
        if any(operands(graph, factor, "LOGISTIC") for factor in operands(graph, id, "MUL")):
            return True
        if len(reached) < REACH:
            for kind in ("ADD", "FULLY_CONNECTED", "CONCATENATION"):
                reached += operands(graph, id, kind)[:REACH]
    return False
