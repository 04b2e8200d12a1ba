"""Scale each channel of the whole graph so that rounding costs the task the least.

It is exact in float: the layer that writes a channel multiplies it, and those that read it divide.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from quantlens.calibrate import Stats
from quantlens.calibrate.sensitivity import Sensitivity
from quantlens.graph import Graph, TensorId
from quantlens.methods.base import Measurements, Method, Needs, Stage, Trial
from quantlens.methods.rescaling.classes import PINNED, Classes, find_classes
from quantlens.methods.rescaling.rewrite import Scaling, rescaled
from quantlens.methods.rescaling.solve import best_factors
from quantlens.passes.base import Pass, Rewritten
from quantlens.reasons import Reason
from quantlens.reasons.accuracy import NOT_RESCALED, RESCALED
from quantlens.recipe import Selection


class RescaleChannels(Method):
    setting, needs = "rescale_channels", Needs.SENSITIVITY
    trials = (Trial({"rescale_channels": True, "task_ranges": True}, Stage.RESCALING),)

    def rewrite(self, measured: Measurements) -> Pass[Scaling]:
        def find(graph: Graph) -> list[Scaling]:
            return list(_find(graph, measured.stats, measured.sensitivities(graph).tensors))

        return Pass(self.setting, find, _rewrite, _objection)


def _find(graph: Graph, stats: Stats, known: Mapping[TensorId, Sensitivity]) -> Iterator[Scaling]:
    def can_scale(id: TensorId) -> bool:
        channels = stats[id].channels if id in stats and id in known else None
        width = graph.tensors[id].shape[-1]
        if not channels or not channels.sums.size == known[id].channel_weights.size == width:
            return False
        return bool(np.isfinite(channels.sums).all())

    classes = find_classes(graph, can_scale)
    factors = best_factors(graph, classes, stats, known)
    for ids in _connected(classes):
        own = {id: factors[classes.of[id]] for id in ids}
        every = np.concatenate(list(own.values()))
        reason = RESCALED(least=float(every.min()), most=float(every.max()))
        around = graph.around(*ids)
        layers = tuple(each for each in around if each in classes.layers)
        yield Scaling(
            operators=tuple(each.id for each in around), reason=reason, factors=own, layers=layers
        )


def _connected(classes: Classes) -> list[list[TensorId]]:
    """The tensors in groups that share no class, so that each group can be left out on its own."""
    groups: dict[int, list[TensorId]] = {}
    group_of = np.full(classes.count, -1)
    for number, (id, own) in enumerate(classes.of.items()):
        free = own[own != PINNED]
        met = np.unique(group_of[free])
        met = met[met >= 0]
        groups[number] = [*(each for other in met.tolist() for each in groups.pop(other)), id]
        group_of[np.isin(group_of, met)] = number
        group_of[free] = number
    return list(groups.values())


def _objection(graph: Graph, scaling: Scaling, selection: Selection) -> Reason | None:
    constants = (id for layer in scaling.layers for id in layer.inputs[1:] if id)
    if not selection.ranges.keys().isdisjoint({*scaling.factors, *constants}):
        return NOT_RESCALED(why="a rule sets a range there")
    readers = (each for each in scaling.layers if each.inputs[0] in scaling.factors)
    if any(
        selection.settings(each).weight_bits == 4 and each.kind != "DEPTHWISE_CONV_2D"
        for each in readers
    ):
        return NOT_RESCALED(why="the 4-bit weights that read them would lose more than they gain")
    return None


def _rewrite(graph: Graph, scalings: Sequence[Scaling]) -> Rewritten:
    return rescaled(graph, scalings, "rescaled")


METHOD = RescaleChannels()
