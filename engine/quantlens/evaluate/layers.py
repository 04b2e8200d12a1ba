"""The error at each operator's result: what it adds by itself, and what has built up."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from quantlens import text
from quantlens.data import Dataset
from quantlens.evaluate.comparer import Comparer
from quantlens.evaluate.isolate import isolate
from quantlens.evaluate.ports import MatchedPorts
from quantlens.graph import Graph, OperatorId, TensorId
from quantlens.measure import measurable
from quantlens.measure.program import compile_program
from quantlens.reasons.ranges import SATURATED
from quantlens.recipe import Settings
from quantlens.report import Snapshot
from quantlens.report.pairing import CONVERSIONS, Pairing, origin
from quantlens.runtime import Child, Scratch, on_first_that_runs
from quantlens.runtime.model import Streaming
from quantlens.task import Task


@dataclass(frozen=True)
class LayerError:
    """Ids and names are the reference's. Figures are signal to error in dB."""

    tensor: TensorId
    name: str
    operator: OperatorId
    label: str
    own: float | None  # On the reference's inputs; None for control flow and variables.
    total: float

    def to_json(self) -> dict[str, Any]:
        own = None if self.own is None else text.finite(self.own)
        return vars(self) | {
            "own": own,
            "total": text.finite(self.total),
            "isolated": self.own is not None,
        }


def layer_errors(snapshot: Snapshot, dataset: Dataset, task: Task) -> tuple[LayerError, ...]:
    """What the snapshot would export, against the float model after the passes."""
    reference, other = snapshot.graph, snapshot.applied(task)
    twins = {id: id for id in other.tensors if id in reference.tensors and origin(other, id) == id}
    fillers = {
        id: decision.range.magnitude * 2
        for id, decision in snapshot.plan.tensors.items()
        if decision.range and any(reason.cause is SATURATED for reason in decision.reasons)
    }
    return _measure(reference, other, twins, fillers, dataset, snapshot.recipe.settings, task)


def layer_errors_between(
    reference: Graph, other: Graph, dataset: Dataset, settings: Settings, task: Task
) -> tuple[LayerError, ...]:
    twins = {twin: id for id, twin in Pairing(reference, other).tensors.items()}
    return _measure(reference, other, twins, {}, dataset, settings, task)


def _measure(
    reference: Graph,
    other: Graph,
    twins: Mapping[TensorId, TensorId],
    fillers: Mapping[TensorId, float],
    dataset: Dataset,
    settings: Settings,
    task: Task,
) -> tuple[LayerError, ...]:
    ours, theirs = _visible(reference), _visible(other)
    twins = {id: twin for id, twin in twins.items() if id in theirs and twin in ours}
    ports = MatchedPorts(reference, other)
    task.report("Comparing layers", 0, len(dataset))
    with Scratch(task) as scratch:
        programs = [
            (compile_program(graph, wanted, scratch), Streaming.of(graph, settings))
            for graph, wanted in ((reference, set(twins.values())), (other, set(twins)))
        ]
        isolated = list(isolate(other, twins, scratch))

        def compare(kernels: str) -> Any:
            with Child(task) as child:
                child.create(Comparer, *programs, isolated, twins, fillers, kernels)
                for done, sample in enumerate(dataset, start=1):
                    child.call("run", sample, ports.sample(sample))
                    task.report("Comparing layers", done, len(dataset))
                return child.call("finish")

        own, total = on_first_that_runs(compare)
    measured = {twins[id]: id for id in total}
    return tuple(
        LayerError(id, reference.tensors[id].name, op.id, op.label, own.get(twin), total[twin])
        for op in reference.operators.values()
        for id in op.outputs
        if (twin := measured.get(id))
    )


def _visible(graph: Graph) -> set[TensorId]:
    """States are left out: they hold other values before their operator runs than after."""
    return {
        id
        for id in measurable(graph) - graph.inner_owners.keys()
        if not graph.tensors[id].is_variable
        and (id not in graph.writers or graph.writers[id].kind not in CONVERSIONS)
    }
