"""The recipes under which the fused operator would do less than the operators that it replaces."""

from collections.abc import Iterator

from quantlens.graph import Graph, TensorId
from quantlens.ops import OPERATORS
from quantlens.passes.lstm.build import FUSED_KIND
from quantlens.passes.lstm.layer import Fusion
from quantlens.reasons import Reason
from quantlens.reasons import passes as why
from quantlens.reasons.speed import LSTM_NO_GAIN
from quantlens.recipe import INTEGER_MODES, Selection, Settings
from quantlens.recipe.settings import SETTINGS, WEIGHT_MODES
from quantlens.targets import TARGETS

_SLOWER_FUSED = 1 << 14  # Weights. With fewer, a step takes a microsecond or two in either form.


def rule_objection(graph: Graph, fusion: Fusion, selection: Selection) -> Reason | None:
    """A rule would be lost with what it selects, or would spread to the whole cell."""
    for id in _inside(graph, fusion):
        if id in selection.ranges:
            return why.LSTM_RULE_INSIDE([id], rule=selection.ranges[id][1])
        if id in selection.named:
            return why.LSTM_RULE_INSIDE([id], rule=selection.named[id])
    usual = selection.recipe.settings
    for operator in map(graph.operators.__getitem__, fusion.operators):
        settings = selection.settings(operator)
        for setting in settings.differences(usual) if settings is not usual else ():
            value = str(settings.get(setting.key)).lower()
            return why.LSTM_MIXED_SETTINGS(operator=operator.label, key=setting.key, value=value)
    return None


def _inside(graph: Graph, fusion: Fusion) -> Iterator[TensorId]:
    results = {id for layer in fusion.layers for id in layer.results}
    for operator in map(graph.operators.__getitem__, fusion.operators):
        yield from (id for id in operator.outputs if id not in results)
        for index in operator.callees:
            yield from graph.subgraphs[index].inputs


def kernel_objection(settings: Settings) -> Reason | None:
    dtype = INTEGER_MODES.get(TARGETS[settings.target].modes.get(settings.mode, settings.mode))
    if dtype and dtype not in OPERATORS[FUSED_KIND].kernels:
        return why.LSTM_NO_KERNEL(mode=settings.mode)
    if settings.weight_bits == 4 and settings.mode in SETTINGS["weight_bits"].modes:
        return why.LSTM_NO_INT4()
    return None


def size_objection(fusion: Fusion, settings: Settings) -> Reason | None:
    least = settings.min_elements
    for layer in fusion.layers if settings.mode in WEIGHT_MODES else ():
        matrices = [blocks for gate in layer.cell.values() for blocks in gate.matrices()]
        for blocks in matrices:
            # The hybrid kernel takes all of its weights as integers, or none.
            sharing_its_fate = matrices if settings.mode == "dynamic" else [blocks]
            elements = min(sum(block.size for block in each) for each in sharing_its_fate)
            joint = max((block.tensor for block in blocks), key=lambda tensor: tensor.size)
            if elements < least <= joint.size:
                return why.LSTM_GATES_TOO_SMALL([joint.id], elements=elements, min_elements=least)
    return None


def gain_objection(fusion: Fusion, settings: Settings) -> Reason | None:
    """For fuse_lstm=auto. Fusing many steps makes a file smaller, and an integer cell is more
    accurate with the fused kernel's 16-bit state. A large single step in float gains neither."""
    is_on_xnnpack = not TARGETS[settings.target].is_device
    if settings.fuse_lstm != "auto" or settings.mode in INTEGER_MODES or not is_on_xnnpack:
        return None
    for layer in fusion.layers:
        blocks = (
            block for gate in layer.cell.values() for each in gate.matrices() for block in each
        )
        if layer.steps > 1 or sum(block.size for block in blocks) < _SLOWER_FUSED:
            return None
    return LSTM_NO_GAIN(mode=settings.mode)
