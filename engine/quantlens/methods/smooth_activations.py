"""Move activations' outliers into the weights, after Xiao et al., "SmoothQuant", 2022.

A few channels that are far larger than the rest leave the rest few levels. Each channel is divided
by a factor, and the weights that read it are multiplied, until the two share the difficulty.
"""

from collections.abc import Sequence

import numpy as np

from quantlens.cost.operations import is_mostly_dense
from quantlens.graph import Array, Graph
from quantlens.methods.base import Measurements, Method, Needs, Stage, Trial, has_4_bits
from quantlens.methods.folding.input_scales import (
    Inputs,
    InputScaling,
    bounded,
    find_scalings,
    scale_inputs,
)
from quantlens.passes.base import Pass, Rewritten
from quantlens.reasons import Reason
from quantlens.reasons.folding import NOT_SMOOTHED, SMOOTHED
from quantlens.recipe import INTEGER_MODES, Selection

_LEAST_GAIN = 1.5  # In the ratio of the widest channel to a typical one.


class SmoothActivations(Method):
    setting, needs = "smooth_activations", Needs.SAMPLES
    trials = (
        Trial(
            {"smooth_activations": True},
            Stage.RESCALING,
            suits=lambda source, recipe: is_mostly_dense(source) and not has_4_bits(recipe),
        ),
    )

    def rewrite(self, measured: Measurements) -> Pass[InputScaling]:
        def find(graph: Graph) -> list[InputScaling]:
            return find_scalings(graph, measured.stats, _factors, SMOOTHED)

        return Pass(self.setting, find, _rewrite, _objection)


def _factors(inputs: Inputs) -> Array | None:
    """Halfway between the activations and the weights, on a logarithmic scale."""
    columns = np.max([np.abs(each.values()).max(axis=0) for each in inputs.weights], axis=0)
    with np.errstate(all="ignore"):
        factors = bounded(np.sqrt(inputs.reach / columns))
    before, after = (each.max() / each.mean() for each in (inputs.reach, inputs.reach / factors))
    return factors if before > _LEAST_GAIN * after else None


def _objection(graph: Graph, scaling: InputScaling, selection: Selection) -> Reason | None:
    layers = [graph.operators[id] for id in scaling.operators]
    settings = [selection.settings(each) for each in layers]
    if any(id in selection.ranges for each in layers for id in each.inputs):
        return NOT_SMOOTHED(why="a rule sets a range there")
    if any(each.weight_bits == 4 for each in settings):
        return NOT_SMOOTHED(why="4-bit weights would lose more than the activations gain")
    if not any(each.mode in (*INTEGER_MODES, "dynamic") for each in settings):
        return NOT_SMOOTHED(why="its layers read it in float")
    return None


def _rewrite(graph: Graph, scalings: Sequence[InputScaling]) -> Rewritten:
    return scale_inputs(graph, scalings, "smoothed")


METHOD = SmoothActivations()
