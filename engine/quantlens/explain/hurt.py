"""What hurt: each tensor's share of the loss in the task, as its sensitivity predicts it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from quantlens._util.progress import Progress
from quantlens.explain.diff.pairing import Pairing
from quantlens.graph import Encoding, Graph, TensorId, Use
from quantlens.metrics.attribution import Loss, predicted_losses
from quantlens.reasons.ranges import TIED
from quantlens.recipe import Settings
from quantlens.workspace import Snapshot, Workspace

_LEAST_SHARE = 0.001
_FLOAT = Encoding("float32", None)


class Hurt(NamedTuple):
    id: TensorId
    name: str
    share: float  # From 0 to 1.
    cause: str  # "rounding", "clipping", "weights", or "shared range" where it widens another's.

    def to_json(self) -> dict[str, Any]:
        return self._asdict()


def what_hurt(workspace: Workspace, snapshot: Snapshot, progress: Progress) -> tuple[Hurt, ...]:
    """The greatest share first. It is empty without calibration data."""
    settings, plan = snapshot.recipe.settings, snapshot.plan
    bound = workspace.bound(settings)
    if not bound.dataset:
        return ()
    known = bound.measurements.measure_sensitivities(plan.graph, bound.settings, progress)
    losses = predicted_losses(plan.graph, known, plan.as_written, plan.as_read)
    return _ranked(plan.graph, (part for each in losses for part in _blamed(snapshot, each)))


def what_hurt_in(
    workspace: Workspace, other: Graph, settings: Settings, progress: Progress
) -> tuple[Hurt, ...]:
    """For a quantized form of the model that any tool may have written."""
    source, bound = workspace.source, workspace.bound(settings)
    if not bound.dataset:
        return ()
    known = bound.measurements.measure_sensitivities(source, bound.settings, progress)
    pairing = Pairing(source, other)

    def as_written(id: TensorId) -> Encoding:
        return other.tensors[pairing.tensors[id]].encoding if id in pairing.tensors else _FLOAT

    def as_read(use: Use) -> Encoding:
        twin = other.operators.get(pairing.operators.get(use.reader, ""))
        id = twin.input(use.slot) if twin else None
        return other.stored_form(id).encoding if id else _FLOAT

    losses = predicted_losses(source, known, as_written, as_read)
    return _ranked(source, (part for each in losses for part in _parts(each)))


_Part = tuple[TensorId, str, float]


def _parts(loss: Loss) -> list[_Part]:
    if loss.layer:
        return [(loss.tensor, "weights", loss.loss)]
    rounding = loss.loss - loss.from_clipping
    return [(loss.tensor, "rounding", rounding), (loss.tensor, "clipping", loss.from_clipping)]


def _blamed(snapshot: Snapshot, loss: Loss) -> list[_Part]:
    """What a tensor loses to a range that it must share is the fault of the one that set it."""
    (id, cause, amount), *others = parts = _parts(loss)
    stats, leader = snapshot.stats or {}, _leader(snapshot, id)
    if loss.layer or id not in stats or leader not in stats:
        return parts
    # The result of a CONCATENATION is only as wide as its widest input.
    while writer := snapshot.graph.writers.get(leader):
        inputs = (each for each in writer.inputs if each and each in stats)
        tied = [each for each in inputs if _leader(snapshot, each) == leader]
        if not tied:
            break
        leader = max(tied, key=lambda each: stats[each].range.span)
    share = (
        0.0
        if id == _leader(snapshot, id)
        else stats[id].range.span / (stats[leader].range.span or 1)
    )
    own = amount if leader == id else amount * min(share, 1) ** 2
    return [(id, cause, own), (leader, "shared range", amount - own), *others]


def _leader(snapshot: Snapshot, id: TensorId) -> TensorId:
    return next(
        (each.caused_by[0] for each in snapshot.decision(id).reasons if each.cause is TIED), id
    )


def _ranked(graph: Graph, parts: Iterator[_Part]) -> tuple[Hurt, ...]:
    by_tensor: Mapping[TensorId, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for id, cause, amount in parts:
        by_tensor[id][cause] += amount
    whole = sum(sum(each.values()) for each in by_tensor.values())
    found = (
        Hurt(
            id,
            graph.tensors[id].name or id,
            sum(own.values()) / whole,
            max(own, key=own.__getitem__),
        )
        for id, own in by_tensor.items()
    )
    return tuple(
        sorted((each for each in found if each.share >= _LEAST_SHARE), key=lambda each: -each.share)
    )
