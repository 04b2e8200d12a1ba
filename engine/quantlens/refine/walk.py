"""Walking the graph with the twins, fitting each layer as it is reached."""

from collections.abc import Iterable, Iterator
from itertools import islice

from quantlens.data import Sample
from quantlens.graph import Graph, Operator, OperatorId, TensorId, Use
from quantlens.numerics.ranges import LIMITS, Range
from quantlens.ops import spec_for
from quantlens.ops.linear import as_linear
from quantlens.plan import Plan, Status
from quantlens.plan.refinements import LayerFit, Refinements
from quantlens.reasons import Reason
from quantlens.reasons.accuracy import LOGITS
from quantlens.reasons.ranges import SATURATED
from quantlens.recipe import Recipe, Selection
from quantlens.refine.solve import LayerJob
from quantlens.refine.steps import make_step
from quantlens.refine.twins import Twins
from quantlens.runtime import Child, Scratch
from quantlens.task import Task

WEIGHT_METHODS = ("refit_weights", "search_clipping", "compensate_rounding")
SLOW_METHODS = (*WEIGHT_METHODS, "softmax_ranges")

_MOST_SAMPLES = 512
_MOST_ACTIVATION_BYTES = 1 << 30
_MOST_INPUTS = 6144  # A covariance grows with the square of a patch's length.


def needs_refining(recipe: Recipe) -> bool:
    return recipe.turns_on(*SLOW_METHODS)


def refining_obstacle(graph: Graph, recipe: Recipe) -> str | None:
    if recipe.settings.data_feedback or recipe.settings.data_stream is True:
        return "its samples are one stream"
    if any(
        tensor.dtype in ("resource", "variant") for tensor in graph.subgraphs[0].tensors.values()
    ):
        return "it keeps state in resources"
    return None


def refine(
    plan: Plan, selection: Selection, samples: Iterable[Sample], task: Task, kernels: str
) -> Refinements:
    """Improve on `plan`, in the model's first subgraph."""
    graph, main = plan.graph, plan.graph.subgraphs[0]
    running = [
        op for op in main.operators if not any(graph.stored_form(id).data for id in op.outputs)
    ]
    wanted = [
        op for op in running if _is_fitted(plan, selection, op) or _has_logits(plan, selection, op)
    ]
    if not wanted:
        return Refinements()
    running = running[: running.index(wanted[-1]) + 1]
    lifetimes = list(_lifetimes(graph, running))
    peak = max(sum(4 * graph.tensors[id].size for id in live) for live, _ in lifetimes)
    most = min(max(_MOST_ACTIVATION_BYTES // (2 * peak + 1), 4), _MOST_SAMPLES)

    layers: dict[OperatorId, LayerFit] = {}
    ranges: dict[TensorId, tuple[Range, Reason]] = {}
    with Scratch(task) as scratch, Child(task) as child:
        child.create(Twins, kernels)
        count = 0
        for sample in islice((each for each in samples if each.entry == 0), most):
            child.call("add_sample", dict(zip(main.inputs, sample.inputs, strict=True)))
            count += 1
        for done, (operator, (live, finished)) in enumerate(zip(running, lifetimes, strict=True)):
            task.report("Fitting", done, len(running))
            fit, input = None, next(operator.uses(), None)
            if count and input and input.tensor in live:
                if _is_fitted(plan, selection, operator):
                    job, added = _job(plan, selection, operator), _added_to(graph, operator, live)
                    fit = child.call("fit", job, input.tensor, plan.as_read(input), added)
                    layers |= {operator.id: fit} if fit else {}
                elif _has_logits(plan, selection, operator):
                    ranges |= _logit_range(child, plan, operator, input)
            if count and operator is not running[-1]:
                child.call(
                    "advance", make_step(plan, operator, fit, live, scratch), count, finished
                )
    return Refinements(layers, ranges)


def _lifetimes(
    graph: Graph, running: list[Operator]
) -> Iterator[tuple[set[TensorId], list[TensorId]]]:
    """For each operator, the values that are held before it, and those to let go after it."""
    last = {id: operator for operator in running for id in (*operator.outputs, *operator.inputs)}
    live = set(graph.subgraphs[0].inputs)
    for operator in running:
        states = (id for id in filter(None, operator.inputs) if graph.tensors[id].is_variable)
        after = {*live, *operator.outputs, *states}
        finished = [id for id in after if last.get(id, operator) is operator]
        yield live, finished
        live = after.difference(finished)


def _is_fitted(plan: Plan, selection: Selection, operator: Operator) -> bool:
    graph, settings = plan.graph, selection.settings(operator)
    use = Use(operator.id, 1, str(operator.input(1)))
    decision = plan.reads.get(use)
    if not decision or decision.status is not Status.QUANTIZED or not decision.encoding.params:
        return False
    linear = as_linear(operator, graph)
    # Fitting shared weights to each reader would store them once for each.
    is_free = len(graph.uses(use.tensor)) == 1 and use.tensor not in selection.ranges
    return bool(
        linear
        and linear.inputs <= _MOST_INPUTS
        and is_free
        and any(map(settings.get, WEIGHT_METHODS))
    )


def _job(plan: Plan, selection: Selection, operator: Operator) -> LayerJob:
    graph, settings, use = plan.graph, selection.settings(operator), list(operator.uses())[1]
    linear, bias = as_linear(operator, graph), graph.tensors.get(str(operator.input(2)))
    assert linear is not None
    takes_bias = bool(spec_for(operator).biases) and (
        not bias or (bias.is_float and bias.has_values)
    )
    return LayerJob(
        linear,
        graph.tensors[use.tensor].values(),
        plan.as_read(use),
        takes_bias and settings.correct_bias,
        *map(settings.get, WEIGHT_METHODS),
    )


def _added_to(graph: Graph, layer: Operator, live: set[TensorId]) -> TensorId | None:
    """The shortcut of a residual block that ends with this layer."""
    import os

    uses = graph.uses(layer.outputs[0])
    adder = graph.operators.get(uses[0].reader) if len(uses) == 1 else None
    if (
        not adder
        or adder.kind != "ADD"
        or layer.option("fusedActivationFunction")
        or os.environ.get("NR")
    ):
        return None
    other = adder.inputs[1 - uses[0].slot]
    return (
        other
        if other in live and graph.tensors[other].shape == graph.tensors[layer.outputs[0]].shape
        else None
    )


def _has_logits(plan: Plan, selection: Selection, operator: Operator) -> bool:
    """Whether nothing but this softmax sees its input, through any reshaping."""
    wanted = operator.kind == "SOFTMAX" and selection.settings(operator).softmax_ranges
    if not wanted or not plan.operators[operator.id].is_integer:
        return False
    id = str(operator.inputs[0])
    while len(plan.graph.uses(id)) == 1 and not any(
        each.cause is SATURATED for each in plan.tensors[id].reasons
    ):
        writer = plan.graph.writers.get(id)
        if writer is None or not spec_for(writer).same_scale:
            return True
        if not spec_for(writer).shares_memory:
            break
        id = str(writer.inputs[0])
    return False


def _logit_range(
    child: Child, plan: Plan, operator: Operator, input: Use
) -> dict[TensorId, tuple[Range, Reason]]:
    lowest, highest = LIMITS[plan.as_read(input).dtype]
    range = child.call("logit_range", input.tensor, operator.option("beta", 1.0), highest - lowest)
    if range is None:
        return {}
    return {input.tensor: (range, LOGITS(operator=operator.label, low=range.low, high=range.high))}
