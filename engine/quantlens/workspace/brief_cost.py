"""The one cost that matters most on a target, found quickly enough to follow each edit."""

from contextlib import suppress
from dataclasses import dataclass

from quantlens._util.errors import JobError
from quantlens._util.progress import Progress
from quantlens.cost import Latency, arena, estimated_time, latency
from quantlens.targets import TARGETS
from quantlens.workspace.device import exported_device
from quantlens.workspace.snapshot import Snapshot
from quantlens.workspace.workspace import Workspace

_SECONDS = 0.15


@dataclass(frozen=True)
class BriefCost:
    latency: Latency | None = None  # For LiteRT.
    estimate: float | None = None  # Of the plan that was timed.
    arenas: tuple[int, int] | None = None  # The source's and the export's, for TFLite Micro.


def brief_cost(
    workspace: Workspace, snapshot: Snapshot, earlier: BriefCost | None, progress: Progress
) -> BriefCost:
    """A plan with the same kernels as the `earlier` one is not timed again."""
    settings, result = snapshot.recipe.settings, snapshot.applied(progress)
    if TARGETS[settings.target].is_device:
        device = exported_device(snapshot)
        if device and device.arena and (source := arena(workspace.source, settings.target)):
            return BriefCost(arenas=(source.bytes, device.arena.bytes))
        return BriefCost()
    estimate = estimated_time(result, settings.target)
    if earlier and earlier.estimate == estimate:
        return earlier
    with suppress(JobError):  # A model that does not run has no latency.
        samples = workspace.dataset(settings)
        return BriefCost(latency(workspace.source, result, samples, progress, _SECONDS), estimate)
    return BriefCost()
