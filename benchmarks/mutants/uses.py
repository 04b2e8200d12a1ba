"""What the commands and the window do with a model and a recipe."""

import json
from contextlib import suppress
from pathlib import Path
from random import Random

from benchmarks.mutants.recipes import sound_recipe
from quantlens.advice import Advisor, affected, find_flags
from quantlens.advice.reports import write_report
from quantlens.errors import InputError, JobError
from quantlens.formats import read_model
from quantlens.formats.overview import overview
from quantlens.recipe import Recipe, recipe_from_toml, recipe_to_toml
from quantlens.report import Snapshot, as_it_is, diff, diff_models
from quantlens.task import Task
from quantlens.workspace import Workspace
from quantlens_gui.state.outline import outline_of

# The shares of the inputs that open and go on to each of the slower steps.
EXPORTED, ADVISED, RUN = 0.25, 0.02, 0.01
_SECONDS_A_RUN = 3


def use_model(path: Path, data: Path | None, random: Random) -> str:
    """Returns the last step that it came to. Refusals are raised only if it does not open."""
    workspace = Workspace(path)
    json.dumps(overview(workspace.source, {}), allow_nan=False)
    with suppress(InputError, JobError):
        recipe = sound_recipe(random)
        if random.random() >= RUN:
            return use_recipe(workspace, recipe, path.parent, random)
        workspace, task = workspace.with_data(data), Task(timeout=_SECONDS_A_RUN)
        snapshot = workspace.snapshot(recipe, task, "always")
        show(snapshot)
        workspace.export(snapshot, path.with_stem("checked"), True, task)
        return "checked"
    return "opened"


def use_recipe(workspace: Workspace, recipe: Recipe, folder: Path, random: Random) -> str:
    assert recipe_from_toml(recipe_to_toml(recipe)) == recipe
    snapshot = workspace.snapshot(recipe, measure="never", refine=False)
    show(snapshot)
    if random.random() < ADVISED:
        write_report(Advisor(workspace, snapshot), workspace.writer, folder / "report.html")
    if snapshot.obstacle or random.random() >= EXPORTED:
        return "planned"
    exported = workspace.export(snapshot, folder / "exported", check=False)
    try:
        written = read_model(exported.path)
    except InputError as error:
        raise AssertionError(f"Its export is refused: {error}") from None
    diff_models(workspace.source, written)
    return "exported"


def show(snapshot: Snapshot) -> None:
    json.dumps(snapshot.report(map(snapshot.row, snapshot.reported)), allow_nan=False)
    find_flags(snapshot)
    affected(snapshot)
    outline_of(snapshot.graph)
    diff(as_it_is(snapshot.source), snapshot)
