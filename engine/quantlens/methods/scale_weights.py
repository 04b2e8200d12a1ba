"""Activation-aware scales for 4-bit weights, after Lin et al., "AWQ", 2023.

The weights of a row share their scale, so a column that is multiplied up is rounded more finely.
The columns are made alike in size, and then those that read the larger activations are raised.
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
from quantlens.reasons.folding import NOT_SCALED, SCALED_BY_ACTIVATIONS
from quantlens.recipe import Selection

# The paper searches for this exponent, and finds about 0.5 for plain rounding. Compensated rounding
# already spares the large inputs, and with it this much is best.
_EXPONENT = 0.15
_LEAST_SPREAD = 0.05  # Of the factors' logarithms. Factors more alike than this change nothing.


class ScaleWeights(Method):
    setting, needs = "scale_weights", Needs.SAMPLES
    trials = (
        Trial(
            {"scale_weights": True},
            Stage.RESCALING,
            conditions={},
            suits=lambda source, recipe: is_mostly_dense(source) and has_4_bits(recipe),
        ),
    )

    def rewrite(self, measured: Measurements) -> Pass[InputScaling]:
        def find(graph: Graph) -> list[InputScaling]:
            return find_scalings(graph, measured.stats, _factors, SCALED_BY_ACTIVATIONS)

        return Pass(self.setting, find, _rewrite, _objection)


def _factors(inputs: Inputs) -> Array | None:
    with np.errstate(all="ignore"):
        powers = [np.square(each.values()).mean(axis=0) for each in inputs.weights]
        columns = np.sqrt(np.mean([each / each.mean() for each in powers], axis=0))
        factors = bounded(inputs.reach**_EXPONENT / columns)
    return factors if np.log(factors).std() > _LEAST_SPREAD else None


def _objection(graph: Graph, scaling: InputScaling, selection: Selection) -> Reason | None:
    layers = [graph.operators[id] for id in scaling.operators]
    if any(id in selection.ranges for each in layers for id in each.inputs):
        return NOT_SCALED(why="a rule sets a range there")
    if not any(selection.settings(each).weight_bits == 4 for each in layers):
        return NOT_SCALED(why="they have 8 bits")
    return None


def _rewrite(graph: Graph, scalings: Sequence[InputScaling]) -> Rewritten:
    return scale_inputs(graph, scalings, "scaled")


METHOD = ScaleWeights()
