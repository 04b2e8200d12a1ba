"""The error at each operator's result: what it adds by itself, and what has built up."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from quantlens._util import text
from quantlens._util.progress import Progress
from quantlens.calibrate.program import compile_program
from quantlens.calibrate.run import measurable
from quantlens.data import Samples, Subset, spread_indices
from quantlens.graph import Graph, OperatorId, TensorId
from quantlens.graph.conversions import CONVERSIONS
from quantlens.metrics.layers.comparer import Comparer
from quantlens.metrics.layers.isolate import isolate
from quantlens.metrics.ports import MatchedPorts
from quantlens.recipe import Settings
from quantlens.recipe.feedback import is_stream
from quantlens.runtime import Child, Scratch, on_first_that_runs
from quantlens.runtime.model import Streaming

_SAMPLES_OF_A_LARGE_MODEL, _MOST_VALUES_KEPT = 4, 1 << 25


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


def measure_layers(
    reference: Graph,
    other: Graph,
    twins: Mapping[TensorId, TensorId],
    fillers: Mapping[TensorId, float],
    samples: Samples,
    settings: Settings,
    progress: Progress,
) -> tuple[LayerError, ...]:
    """`twins` leads from the other model's tensors to the reference's."""
    ours, theirs = _visible(reference), _visible(other)
    twins = {id: twin for id, twin in twins.items() if id in theirs and twin in ours}
    ports = MatchedPorts(reference, other)
    most_values = _MOST_VALUES_KEPT if reference.is_large else math.inf
    if reference.is_large and not is_stream(reference, settings):
        samples = Subset(samples, spread_indices(len(samples), _SAMPLES_OF_A_LARGE_MODEL))
    progress.report("Comparing layers", 0, len(samples))
    with Scratch(progress) as scratch:
        programs = [
            (compile_program(graph, wanted, scratch, most_values), Streaming.of(graph, settings))
            for graph, wanted in ((reference, set(twins.values())), (other, set(twins)))
        ]
        isolated = list(isolate(other, twins, scratch))

        def compare(kernels: str) -> Any:
            with Child(progress) as child:
                child.create(
                    Comparer, *programs, isolated, twins, fillers, kernels, reference.is_large
                )
                for done, sample in enumerate(samples, start=1):
                    child.call("run", sample, ports.sample(sample))
                    progress.report("Comparing layers", done, len(samples))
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
