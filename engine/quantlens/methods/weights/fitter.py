"""Fitting each layer's integer weights to the inputs that it really gets."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from quantlens.graph import Array, Encoding, Graph, Operator, TensorId
from quantlens.methods.base import Method, Needs, Trial
from quantlens.methods.layerwise import Visit
from quantlens.methods.layerwise.activations import Activations
from quantlens.methods.weights.moments import moments
from quantlens.methods.weights.problem import LayerProblem
from quantlens.methods.weights.rows import pick_rows
from quantlens.ops.linear import Linear, as_linear, can_shift_bias
from quantlens.plan import Plan, Status
from quantlens.plan.refinements import LayerFit, Refinements
from quantlens.recipe import Selection

_MOST_INPUTS = 6144  # A covariance grows with the square of a patch's length.


class _Fitter:
    """Solves one problem for each layer, in which all the weight methods that are on have a say."""

    def applies_to(self, plan: Plan, selection: Selection, operator: Operator) -> bool:
        weights = operator.use(1)
        decision = plan.reads.get(weights)
        if not decision or decision.status is not Status.QUANTIZED or not decision.encoding.params:
            return False
        # Fitting shared weights to each reader would store them once for each.
        if len(plan.graph.uses(weights.tensor)) > 1 or weights.tensor in selection.ranges:
            return False
        linear = as_linear(operator, plan.graph)
        return linear is not None and linear.inputs <= _MOST_INPUTS

    def visit(self, visit: Visit) -> Refinements:
        plan, layer = visit.plan, visit.operator
        input, weights = layer.use(0), layer.use(1)
        shortcut = _shortcut_of(plan.graph, layer)
        fit = visit.in_child(
            _fit,
            visit.methods,
            as_linear(layer, plan.graph),
            plan.graph.tensors[weights.tensor].values(),
            plan.as_read(weights),
            can_shift_bias(layer, plan.graph) and visit.settings.correct_bias,
            (input.tensor, plan.as_read(input)),
            layer.outputs[0],
            shortcut if shortcut in visit.live else None,
        )
        return Refinements(layers={layer.id: fit} if fit else {})


class WeightMethod(Method):
    """All of them prepare a layer's problem before any of them rounds."""

    needs = Needs.SAMPLES
    visitor = _Fitter()
    trials: ClassVar[Sequence[Trial]] = ()

    def prepare(self, problem: LayerProblem) -> None:
        """Move the float weights, or choose how they are rounded."""

    def round(self, problem: LayerProblem) -> None:
        """Choose the integers, or say what their rounding gained."""


def _shortcut_of(graph: Graph, layer: Operator) -> TensorId | None:
    """What this layer's output is added to, where it ends a residual block."""
    uses = graph.uses(layer.outputs[0])
    adder = graph.operators.get(uses[0].reader) if len(uses) == 1 else None
    if not adder or adder.kind != "ADD" or layer.option("fusedActivationFunction"):
        return None
    other = str(adder.inputs[1 - uses[0].slot])
    return other if graph.tensors[other].shape == graph.tensors[layer.outputs[0]].shape else None


def _fit(
    held: Activations,
    methods: Sequence[WeightMethod],
    linear: Linear,
    weights: Array,
    planned: Encoding,
    has_bias: bool,
    input: tuple[TensorId, Encoding],
    output: TensorId,
    shortcut: TensorId | None,
) -> LayerFit | None:
    original = linear.matrices(weights)
    errors = held.errors(shortcut) if shortcut else None
    exact = held.exact[input[0]]
    picks = pick_rows(linear, [each.shape for each in exact], held.importance.pop(output, {}))
    seen = moments(linear, original, exact, held.as_read(*input), errors, picks, centred=has_bias)
    if not all(np.isfinite(each).all() for each in seen):
        return None
    problem = LayerProblem(original, planned, seen)
    for method in methods:
        method.prepare(problem)
    for method in methods:
        method.round(problem)
    stored = np.ascontiguousarray(linear.weights(problem.grid.stored(problem.steps)))
    shift = problem.bias_shift() if has_bias else None
    return LayerFit(problem.grid.encoding, stored, shift, tuple(problem.reasons))
