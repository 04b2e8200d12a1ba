"""The figures of a user's own recipes, in the form that the search gives those it tries."""

from quantlens._util.progress import Progress
from quantlens.metrics import Comparison
from quantlens.plan.summary import layer_types
from quantlens.recipe import Recipe
from quantlens.search.task import searched_snapshot
from quantlens.search.trials import Point, estimated_costs
from quantlens.workspace import Snapshot, Workspace
from quantlens.workspace.device import exported_device


def judged_point(workspace: Workspace, recipe: Recipe, progress: Progress) -> Point:
    """Of what the recipe would export, with whatever its `effort` adds."""
    snapshot = searched_snapshot(workspace, recipe, progress)
    return point_of(snapshot, workspace.evaluate(snapshot, recipe.settings, progress))


def point_of(snapshot: Snapshot, comparison: Comparison) -> Point:
    device = exported_device(snapshot)
    costs = estimated_costs(snapshot)._replace(arena=device.arena_bytes if device else None)
    size, layers = snapshot.summary.estimated_bytes, layer_types(snapshot.plan)
    return Point(snapshot.recipe, size, layers, comparison, costs)
