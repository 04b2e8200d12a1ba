"""Cells that keep their own operators, since the target's fused kernel would do less."""

from collections.abc import Callable, Iterable, Iterator
from typing import Literal

from quantlens.graph import Graph, Operator, OperatorId, TensorId
from quantlens.ops import spec_for
from quantlens.ops.spec import HYBRID, RESTORED, Kernel
from quantlens.passes.lstm.build import FUSED_KIND
from quantlens.passes.lstm.layer import Fusion, Layer, is_zero
from quantlens.passes.lstm.objections import kernel_objection
from quantlens.reasons import Reason
from quantlens.reasons import passes as why
from quantlens.recipe import INTEGER_MODES, Settings
from quantlens.recipe.settings import WEIGHT_MODES
from quantlens.targets import TARGETS


def target_objection(graph: Graph, fusion: Fusion, settings: Settings) -> Reason | None:
    target = TARGETS[settings.target]
    mode, objection = target.mode(FUSED_KIND, settings.mode), None
    if mode in WEIGHT_MODES:
        objection = _weights_objection(graph, settings)
    elif mode in INTEGER_MODES and target.loses_lstm_state and not kernel_objection(settings):
        is_shared = any(_shares_state(graph, fusion, layer) for layer in fusion.layers)
        objection = why.LSTM_STATE_LOST(why=target.loses_lstm_state) if is_shared else None
    # A float LSTM that runs is better than quantized operators that do not.
    refusals = (target.refusal and target.refusal(each, graph) for each in _replaced(graph, fusion))
    return objection if objection and not any(refusals) else None


def _weights_objection(graph: Graph, settings: Settings) -> Reason | None:
    restrict, fused = TARGETS[settings.target].restrict, Operator("", FUSED_KIND, (), ())
    forms = (RESTORED, HYBRID) if settings.mode == "dynamic" else (RESTORED,)
    obstacles = [restrict(fused, graph, name, Kernel(), settings).obstacle for name in forms]
    return why.LSTM_FLOAT_WEIGHTS(why=str(obstacles[0])) if all(obstacles) else None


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
