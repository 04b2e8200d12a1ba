"""Walking the graph with the twins, fitting each layer as it is reached."""

from collections.abc import Iterator

from quantlens.data import Samples, spread
from quantlens.graph import Graph, Operator, OperatorId, TensorId, Use
from quantlens.numerics.ranges import LIMITS, Range
from quantlens.plan import Plan
from quantlens.plan.refinements import LayerFit, Refinements
from quantlens.reasons import Reason
from quantlens.reasons.accuracy import LOGITS
from quantlens.recipe import Selection
from quantlens.refine.steps import make_step
from quantlens.refine.targets import has_own_logits, is_fitted, layer_job, shortcut_of
from quantlens.refine.twins import Twins
from quantlens.runtime import Child, Scratch
from quantlens.task import Task

_MOST_SAMPLES = 512
_MOST_ACTIVATION_BYTES = 1 << 30


def refine(
    plan: Plan, selection: Selection, samples: Samples, task: Task, kernels: str
) -> Refinements:
    """Improve on `plan`, in the model's first subgraph."""
    graph, main = plan.graph, plan.graph.subgraphs[0]
    running = [
        op for op in main.operators if not any(graph.stored_form(id).data for id in op.outputs)
    ]
    wanted = [
        op
        for op in running
        if is_fitted(plan, selection, op) or has_own_logits(plan, selection, op)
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
        for sample in (each for each in spread(samples, most) if each.entry == 0):
            child.call("add_sample", dict(zip(main.inputs, sample.inputs, strict=True)))
            count += 1
        for done, (operator, (live, finished)) in enumerate(zip(running, lifetimes, strict=True)):
            task.report("Fitting", done, len(running))
            fit, input = None, next(operator.uses(), None)
            if count and input and input.tensor in live:
                if is_fitted(plan, selection, operator):
                    job, added = layer_job(plan, selection, operator), shortcut_of(graph, operator)
                    added = added if added in live else None
                    fit = child.call("fit", job, input.tensor, plan.as_read(input), added)
                    layers |= {operator.id: fit} if fit else {}
                elif has_own_logits(plan, selection, operator):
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


def _logit_range(
    child: Child, plan: Plan, operator: Operator, input: Use
) -> dict[TensorId, tuple[Range, Reason]]:
    lowest, highest = LIMITS[plan.as_read(input).dtype]
    range = child.call("logit_range", input.tensor, operator.option("beta", 1.0), highest - lowest)
    if range is None:
        return {}
    return {input.tensor: (range, LOGITS(operator=operator.label, low=range.low, high=range.high))}
