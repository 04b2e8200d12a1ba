"""Walking the graph, and letting the methods work on each operator as it is reached."""

from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import dataclass
from typing import Any, Protocol

from quantlens._util.progress import Progress
from quantlens.calibrate.gradients import compile_tape
from quantlens.calibrate.sensitivity.gather import Objective
from quantlens.data import Samples, spread
from quantlens.graph import Graph, Operator, TensorId
from quantlens.methods.base import Method
from quantlens.methods.layerwise.activations import Activations
from quantlens.methods.layerwise.steps import make_step
from quantlens.ops.linear import as_linear
from quantlens.plan import Plan
from quantlens.plan.refinements import Refinements
from quantlens.recipe import Selection, Settings
from quantlens.recipe.feedback import is_stream
from quantlens.runtime import Child, Scratch

_MOST_SAMPLES = 512
_MOST_ACTIVATION_BYTES = 1 << 30


@dataclass(frozen=True)
class Visit:
    plan: Plan
    operator: Operator
    settings: Settings  # The operator's own.
    methods: Sequence[Method]  # Those of the visitor that are on for this operator.
    live: Set[TensorId]  # The tensors whose values the child holds now.
    _child: Child

    def in_child(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call a function with the `Activations` and these arguments, where the values are."""
        return self._child.call("call", function, *arguments)


class Visitor(Protocol):
    """Several methods may share one."""

    def applies_to(self, plan: Plan, selection: Selection, operator: Operator) -> bool: ...

    def visit(self, visit: Visit) -> Refinements: ...


def layerwise_obstacle(graph: Graph, settings: Settings) -> str | None:
    if is_stream(graph, settings):
        return "its samples are one stream"
    if any(each.dtype in ("resource", "variant") for each in graph.subgraphs[0].tensors.values()):
        return "it keeps state in resources"
    return None


def refine(
    plan: Plan,
    selection: Selection,
    methods: Sequence[Method],
    samples: Samples,
    objective: Objective | None,
    progress: Progress,
    kernels: str,
) -> Refinements:
    """Improve on `plan`, in the model's first subgraph."""
    graph, main, found = plan.graph, plan.graph.subgraphs[0], Refinements()
    running = [
        op for op in main.operators if not any(graph.stored_form(id).data for id in op.outputs)
    ]
    wanted = {
        op: visitors for op in running if (visitors := _visitors(plan, selection, methods, op))
    }
    if not wanted:
        return found
    running = running[: running.index(list(wanted)[-1]) + 1]
    lifetimes = list(_lifetimes(graph, running))
    peak = max(sum(4 * graph.tensors[id].size for id in live) for live, _ in lifetimes)
    most = min(max(_MOST_ACTIVATION_BYTES // (2 * peak + 1), 4), _MOST_SAMPLES)

    with Scratch(progress) as scratch, Child(progress) as child:
        child.create(Activations, kernels)
        layers = {op.outputs[0] for op in wanted if as_linear(op, graph)}
        if objective and layers:
            child.call("weigh_rows", compile_tape(graph, scratch), objective, layers)
        count = 0
        for sample in (each for each in spread(samples, most) if each.entry == 0):
            progress.report("Weighing samples", count, min(most, len(samples)))
            child.call("add_sample", dict(zip(main.inputs, sample.inputs, strict=True)))
            count += 1
        if not count:
            return found
        for done, (operator, (live, finished)) in enumerate(zip(running, lifetimes, strict=True)):
            progress.report("Fitting", done, len(running))
            if operator in wanted and operator.inputs[0] in live:
                for visitor, own in wanted[operator].items():
                    visit = Visit(plan, operator, selection.settings(operator), own, live, child)
                    found = found.joined(visitor.visit(visit))
            if operator is not running[-1]:
                step = make_step(plan, operator, found.layers.get(operator.id), live, scratch)
                child.call("advance", step, count, finished)
    return found


def _visitors(
    plan: Plan, selection: Selection, methods: Sequence[Method], operator: Operator
) -> dict[Visitor, list[Method]]:
    found: dict[Visitor, list[Method]] = {}
    for method in methods:
        if method.visitor and selection.settings(operator).get(method.setting) != method.off:
            found.setdefault(method.visitor, []).append(method)
    return {each: own for each, own in found.items() if each.applies_to(plan, selection, operator)}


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
