"""Each layer's error, for a plan or for a second model."""

from quantlens._util.progress import Progress
from quantlens.data import Samples
from quantlens.explain.diff.pairing import Pairing
from quantlens.graph import Graph
from quantlens.graph.conversions import origin
from quantlens.metrics.layers.errors import LayerError, measure_layers
from quantlens.reasons.ranges import SATURATED
from quantlens.recipe import Settings
from quantlens.workspace import Snapshot


def layer_errors(
    snapshot: Snapshot, samples: Samples, progress: Progress
) -> tuple[LayerError, ...]:
    """What the snapshot would export, against the float model after the passes."""
    reference, other = snapshot.graph, snapshot.applied(progress)
    twins = {id: id for id in other.tensors if id in reference.tensors and origin(other, id) == id}
    fillers = {
        id: decision.range.magnitude * 2
        for id, decision in snapshot.plan.tensors.items()
        if decision.range and any(reason.cause is SATURATED for reason in decision.reasons)
    }
    return measure_layers(
        reference, other, twins, fillers, samples, snapshot.recipe.settings, progress
    )


def layer_errors_between(
    reference: Graph, other: Graph, samples: Samples, settings: Settings, progress: Progress
) -> tuple[LayerError, ...]:
    twins = {twin: id for id, twin in Pairing(reference, other).tensors.items()}
    return measure_layers(reference, other, twins, {}, samples, settings, progress)
