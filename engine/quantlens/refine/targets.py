"""Which recipes, models and operators the slow methods apply to."""

from quantlens.graph import Graph, Operator, TensorId
from quantlens.ops import spec_for
from quantlens.ops.linear import as_linear, can_shift_bias
from quantlens.plan import Plan, Status
from quantlens.reasons.ranges import SATURATED
from quantlens.recipe import Recipe, Selection
from quantlens.recipe.feedback import is_stream
from quantlens.refine.solve import LayerJob

WEIGHT_METHODS = ("refit_weights", "search_clipping", "compensate_rounding")
SLOW_METHODS = (*WEIGHT_METHODS, "softmax_ranges")

_MOST_INPUTS = 6144  # A covariance grows with the square of a patch's length.


def needs_refining(recipe: Recipe) -> bool:
    return recipe.turns_on(*SLOW_METHODS)


def refining_obstacle(graph: Graph, recipe: Recipe) -> str | None:
    if is_stream(graph, recipe.settings):
        return "its samples are one stream"
    if any(each.dtype in ("resource", "variant") for each in graph.subgraphs[0].tensors.values()):
        return "it keeps state in resources"
    return None


def is_fitted(plan: Plan, selection: Selection, layer: Operator) -> bool:
    weights = layer.use(1)
    decision = plan.reads.get(weights)
    if not decision or decision.status is not Status.QUANTIZED or not decision.encoding.params:
        return False
    # Fitting shared weights to each reader would store them once for each.
    if len(plan.graph.uses(weights.tensor)) > 1 or weights.tensor in selection.ranges:
        return False
    linear = as_linear(layer, plan.graph)
    is_wanted = any(map(selection.settings(layer).get, WEIGHT_METHODS))
    return is_wanted and linear is not None and linear.inputs <= _MOST_INPUTS


def layer_job(plan: Plan, selection: Selection, layer: Operator) -> LayerJob:
    graph, settings, weights = plan.graph, selection.settings(layer), list(layer.uses())[1]
    linear = as_linear(layer, graph)
    assert linear is not None
    return LayerJob(
        linear,
        graph.tensors[weights.tensor].values(),
        plan.as_read(weights),
        has_bias=can_shift_bias(layer, graph) and settings.correct_bias,
        refit=settings.refit_weights,
        search_clipping=settings.search_clipping,
        compensate=settings.compensate_rounding,
    )


def shortcut_of(graph: Graph, layer: Operator) -> TensorId | None:
    """What this layer's output is added to, where it ends a residual block."""
    uses = graph.uses(layer.outputs[0])
    adder = graph.operators.get(uses[0].reader) if len(uses) == 1 else None
    if not adder or adder.kind != "ADD" or layer.option("fusedActivationFunction"):
        return None
    other = str(adder.inputs[1 - uses[0].slot])
    return other if graph.tensors[other].shape == graph.tensors[layer.outputs[0]].shape else None


def has_own_logits(plan: Plan, selection: Selection, operator: Operator) -> bool:
    """Whether this is a softmax, and nothing else sees its input, through any reshaping."""
    is_wanted = operator.kind == "SOFTMAX" and selection.settings(operator).softmax_ranges
    if not is_wanted or not plan.operators[operator.id].is_integer:
        return False
    id = str(operator.inputs[0])
    if any(reason.cause is SATURATED for reason in plan.tensors[id].reasons):
        return False
    while len(plan.graph.uses(id)) == 1:
        writer = plan.graph.writers.get(id)
        if writer is None or not spec_for(writer).same_scale:
            return True
        if not spec_for(writer).shares_memory:
            break
        id = str(writer.inputs[0])
    return False
