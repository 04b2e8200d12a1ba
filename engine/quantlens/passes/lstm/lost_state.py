"""Cells that keep their own operators, since the target's fused kernel would lose their state."""

from collections.abc import Callable, Iterable, Iterator
from typing import Literal

from quantlens.graph import Graph, Operator, OperatorId, TensorId
from quantlens.ops import spec_for
from quantlens.ops.targets import TARGETS
from quantlens.passes.lstm.build import FUSED_KIND
from quantlens.passes.lstm.layer import Fusion, Layer, is_zero
from quantlens.passes.lstm.objections import kernel_objection
from quantlens.reasons import Reason
from quantlens.reasons import passes as why
from quantlens.recipe import INTEGER_MODES, Settings


def state_objection(graph: Graph, fusion: Fusion, settings: Settings) -> Reason | None:
    target = TARGETS[settings.target]
    is_integer = target.mode(FUSED_KIND, settings.mode) in INTEGER_MODES
    if not target.loses_lstm_state or not is_integer or kernel_objection(settings):
        return None
    # A float LSTM that runs is better than integer operators that do not.
    if target.refusal and any(target.refusal(each, graph) for each in _replaced(graph, fusion)):
        return None
    if any(_shares_state(graph, fusion, layer) for layer in fusion.layers):
        return why.LSTM_STATE_LOST(why=target.loses_lstm_state)
    return None


def widened(graph: Graph, fusion: Fusion, objection: Reason) -> Iterator[OperatorId]:
    """The fused kernel's gates and cell state have 16 bits, and 8 would not do in its place."""
    if objection.cause is not why.LSTM_STATE_LOST:
        return
    yield from (each.id for each in _replaced(graph, fusion))
    for layer in fusion.layers:
        given = [layer.initial_c] if isinstance(layer.initial_c, str) else []
        yield from _moves(given, lambda id: filter(None, [graph.writers.get(id)]), "inputs")
        yield from _moves(layer.final_c, graph.readers, "outputs")


def _moves(
    starts: Iterable[TensorId],
    next_to: Callable[[TensorId], Iterable[Operator]],
    side: Literal["inputs", "outputs"],
) -> set[OperatorId]:
    """The operators that only pass these tensors on, followed towards that side."""
    found, pending = set(), list(starts)
    while pending:
        for operator in next_to(pending.pop()):
            if spec_for(operator).same_scale and operator.id not in found:
                found.add(operator.id)
                pending += filter(None, getattr(operator, side))
    return found


def _replaced(graph: Graph, fusion: Fusion) -> Iterator[Operator]:
    for operator in map(graph.operators.__getitem__, fusion.operators):
        yield operator
        for index in operator.callees:
            yield from graph.subgraphs[index].operators


def _shares_state(graph: Graph, fusion: Fusion, layer: Layer) -> bool:
    """Whether it starts from anything but zeros, or something else reads its last cell state."""
    if not all(is_zero(state, graph) for state in (layer.initial_h, layer.initial_c)):
        return True
    return any(use.reader not in fusion.operators for id in layer.final_c for use in graph.uses(id))
