"""Walking the graph, and letting the methods work on each operator as it is reached."""

from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from itertools import islice
from typing import Any, Protocol

from quantlens._util.progress import Progress
from quantlens.calibrate.gradients import compile_tape
from quantlens.calibrate.sensitivity.gather import Objective
from quantlens.cost.operations import total_cost
from quantlens.data import Samples, spread
from quantlens.graph import Graph, Operator, Subgraph, TensorId
from quantlens.methods.base import Method
from quantlens.methods.layerwise.activations import Activations
from quantlens.methods.layerwise.other_entries import hold_inputs
from quantlens.methods.layerwise.steps import make_step
from quantlens.ops.arithmetic import products
from quantlens.ops.linear import as_linear
from quantlens.plan import Plan
from quantlens.plan.refinements import Refinements
from quantlens.recipe import Selection, Settings
from quantlens.recipe.feedback import is_stream
from quantlens.runtime import Child, Scratch

_MOST_SAMPLES = 512
_MOST_ACTIVATION_BYTES = 1 << 30
_MOST_PRODUCTS = 1.5e12  # In all the samples together.
_MOST_WEIGHTS_FOR_GRADIENTS = 1 << 26  # A backward pass holds them all, several times over.


@dataclass(frozen=True)
class Visit:
    plan: Plan
    selection: Selection
    operator: Operator
    methods: Sequence[Method]  # Those of the visitor that are on for this operator.
    live: Set[TensorId]  # The tensors whose values the child holds now.
    progress: Progress
    _child: Child

    @property
    def settings(self) -> Settings:
        """The operator's own."""
        return self.selection.settings(self.operator)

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
    objectives: Mapping[int, Objective],
    progress: Progress,
    kernels: str,
) -> Refinements:
    """Improve on `plan`, in the subgraphs that an application calls."""
    graph = plan.graph
    entries = {each.entry for each in islice(samples, len(graph.entries))}
    main = graph.subgraphs[max(sorted(entries), key=lambda at: _products(graph, at), default=0)]
    walk = _Walk(plan, selection, methods, main, progress)
    if not walk.wanted:
        return walk.found
    with Scratch(progress) as scratch, Child(progress) as child:
        # These come first, so that the walk sees the errors of a tied embedding table.
        if layers := walk.layers_elsewhere():
            child.create(Activations, kernels, main.index)
            held = hold_inputs(child, graph, layers, samples, scratch, progress)
            for done, layer in enumerate(layers):
                progress.report("Fitting the last layers", done, len(layers))
                walk.visit(layer, held, child)
        child.create(Activations, kernels, main.index)
        walk.through_main(child, scratch, samples, objectives.get(main.index))
    return walk.found


class _Walk:
    def __init__(
        self,
        plan: Plan,
        selection: Selection,
        methods: Sequence[Method],
        main: Subgraph,
        progress: Progress,
    ) -> None:
        self._plan, self._graph, self._selection = plan, plan.graph, selection
        self._main, self._progress, self.found = main, progress, Refinements()
        operators = (operator for entry in plan.graph.entries for operator in entry.operators)
        self.wanted = {
            op: visitors
            for op in operators
            if (visitors := _visitors(plan, selection, methods, op))
        }

    def layers_elsewhere(self) -> list[Operator]:
        """Those of other signatures, unless a layer that the walk reaches has their weights."""
        walked = [each for each in self._main.operators if each in self.wanted]
        covered = {each.layer for op in walked for each in self._selection.sharing.get(op.id, ())}
        others = (op for op in self.wanted if op.subgraph != self._main.index and op not in covered)
        return [each for each in others if as_linear(each, self._graph)]

    def visit(self, operator: Operator, live: Set[TensorId], child: Child) -> None:
        if operator.inputs[0] in live and operator.id not in self.found.layers:
            for visitor, own in self.wanted.get(operator, {}).items():
                visit = Visit(
                    self._plan, self._selection, operator, own, live, self._progress, child
                )
                self.found = self.found.joined(visitor.visit(visit).shared(self._selection.sharing))

    def through_main(
        self, child: Child, scratch: Scratch, samples: Samples, objective: Objective | None
    ) -> None:
        graph, progress = self._graph, self._progress
        running = [
            each
            for each in self._main.operators
            if not any(graph.stored_form(id).data for id in each.outputs)
        ]
        visited = [each for each in running if each in self.wanted]
        if not visited:
            return
        running = running[: running.index(visited[-1]) + 1]
        lifetimes = list(_lifetimes(graph, self._main, running))
        layers = [each for each in visited if as_linear(each, graph)]
        weights = sum(graph.operand(each, 1).size for each in layers)
        if objective and 0 < weights <= _MOST_WEIGHTS_FOR_GRADIENTS:
            outputs = {each.outputs[0] for each in layers}
            child.call("weigh_rows", compile_tape(graph, scratch), objective, outputs)
        most = self._most_samples([live for live, _ in lifetimes], samples)
        count = 0
        for sample in (each for each in spread(samples, most) if each.entry == self._main.index):
            progress.report("Weighing samples", count, min(most, len(samples)))
            child.call("add_sample", dict(zip(self._main.inputs, sample.inputs, strict=True)))
            count += 1
        if not count:
            return
        child.call("end_samples")
        for done, (operator, (live, finished)) in enumerate(zip(running, lifetimes, strict=True)):
            progress.report("Fitting", done, len(running))
            self.visit(operator, live, child)
            if operator is not running[-1]:
                fit = self.found.layers.get(operator.id)
                child.call(
                    "advance", make_step(self._plan, operator, fit, live, scratch), count, finished
                )

    def _most_samples(self, lives: Sequence[Set[TensorId]], samples: Samples) -> int:
        """A decoder's empty caches are all one array, so inputs count by their arrays."""
        tensors, inputs = self._graph.tensors, set(self._main.inputs)
        peak = max(sum(4 * tensors[id].size for id in live - inputs) for live in lives)
        given = sum({id(each): each.nbytes for each in samples[0].inputs}.values())
        by_memory = _MOST_ACTIVATION_BYTES // (2 * peak + given + 1)
        by_work = int(_MOST_PRODUCTS / (_products(self._graph, self._main.index) + 1))
        return min(max(min(by_memory, by_work), 4), _MOST_SAMPLES)


def _products(graph: Graph, subgraph: int) -> float:
    return total_cost(graph, subgraph, lambda operator: products(operator, graph))


def _visitors(
    plan: Plan, selection: Selection, methods: Sequence[Method], operator: Operator
) -> dict[Visitor, list[Method]]:
    found: dict[Visitor, list[Method]] = {}
    for method in methods:
        if method.visitor and selection.settings(operator).get(method.setting) != method.off:
            found.setdefault(method.visitor, []).append(method)
    return {each: own for each, own in found.items() if each.applies_to(plan, selection, operator)}


def _lifetimes(
    graph: Graph, main: Subgraph, running: list[Operator]
) -> Iterator[tuple[set[TensorId], list[TensorId]]]:
    """For each operator, the values that are held before it, and those to let go after it."""
    last = {id: operator for operator in running for id in (*operator.outputs, *operator.inputs)}
    live = set(main.inputs)
    for operator in running:
        states = (id for id in filter(None, operator.inputs) if graph.tensors[id].is_variable)
        after = {*live, *operator.outputs, *states}
        finished = [id for id in after if last.get(id, operator) is operator]
        yield live, finished
        live = after.difference(finished)
