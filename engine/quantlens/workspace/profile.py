"""Profiling a plan, an export or another model beside a workspace's model."""

from dataclasses import replace
from pathlib import Path

from quantlens._util.errors import JobError
from quantlens._util.progress import Progress
from quantlens.cost import ModelCost, Profile, latency
from quantlens.cost.timing import BRIEF, THOROUGH
from quantlens.data import Samples
from quantlens.graph import Graph
from quantlens.recipe import Settings
from quantlens.targets import TARGETS
from quantlens.workspace.export.save import Exported
from quantlens.workspace.snapshot import Snapshot
from quantlens.workspace.workspace import Workspace


def profile_of(
    workspace: Workspace, candidate: Snapshot | Graph, settings: Settings, progress: Progress
) -> Profile:
    """Of what a snapshot would export, or of another form of the model."""
    if isinstance(candidate, Snapshot) and candidate.obstacle:
        raise candidate.obstacle
    other = candidate.applied(progress) if isinstance(candidate, Snapshot) else candidate
    profile = Profile(
        ModelCost(workspace.source, settings.target), ModelCost(other, settings.target)
    )
    return _timed(profile, workspace.dataset(settings), progress, THOROUGH)


def export_profile(workspace: Workspace, exported: Exported, progress: Progress) -> Profile:
    """For an export's summary. Only one that has run, and is meant for LiteRT, is timed."""
    settings, result = exported.snapshot.recipe.settings, exported.snapshot.result
    reference, other = (ModelCost(each, settings.target) for each in (workspace.source, result))
    if exported.check.status == "unchecked" or TARGETS[settings.target].is_device:
        return Profile(reference, other)
    is_runnable = result.format == "tflite" and exported.is_model_file
    file = exported.path if is_runnable else None
    return _timed(Profile(reference, other), workspace.dataset(settings), progress, BRIEF, file)


def _timed(
    profile: Profile,
    samples: Samples | None,
    progress: Progress,
    seconds: float,
    file: Path | None = None,
) -> Profile:
    graphs = profile.reference.graph, profile.other.graph
    try:
        return replace(profile, latency=latency(*graphs, samples, progress, seconds, file))
    except JobError as error:
        return replace(profile, warnings=(f"The models could not be timed on LiteRT: {error}",))
