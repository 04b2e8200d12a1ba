"""The search of effort=auto and effort=best, whose goal is that the export keeps its task."""

from quantlens._util.progress import Progress
from quantlens.recipe import SETTINGS, Recipe
from quantlens.runtime import RuntimeFailure
from quantlens.runtime.pool import reusing_processes
from quantlens.search.run import search
from quantlens.search.task.goal import KeepTask
from quantlens.workspace import Choice, Measure, Snapshot, Workspace

__all__ = ["searched_snapshot"]


def searched_snapshot(
    workspace: Workspace,
    recipe: Recipe,
    progress: Progress | None = None,
    measure: Measure = "needed",
) -> Snapshot:
    """The snapshot to export: that of a recipe with whatever its `effort` chooses."""
    progress = progress or Progress()
    for searched in recipe.without_ranges(), recipe:
        if workspace.choice(recipe) is None and workspace.choice(searched) is None:
            workspace.keep_choice(searched, _choose(workspace, searched, progress))
    return workspace.snapshot(recipe, progress, measure)


def _choose(workspace: Workspace, recipe: Recipe, progress: Progress) -> Choice:
    if recipe.modes.isdisjoint(SETTINGS["effort"].modes):
        return Choice()
    if not workspace.data:
        return Choice(warnings=("effort=best needs data, so it acts as effort=fast.",))
    start = Choice().applied_to(recipe)
    workspace.snapshot(start, progress, refine=False)  # Measuring finds the samples that give NaN.
    try:
        with reusing_processes():
            return search(start, KeepTask(workspace, recipe.settings), progress)
    except RuntimeFailure:  # The source does not run, which the export's check will say.
        return Choice()
