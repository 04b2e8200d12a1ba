"""What the commands and the window do with a model and a recipe."""

import json
from contextlib import suppress
from pathlib import Path
from random import Random

from benchmarks.mutants.recipes import sound_recipe
from quantlens._util.errors import InputError, JobError
from quantlens._util.progress import Progress
from quantlens.explain import (
    Advisor,
    Row,
    affected,
    diff_models,
    diff_plans,
    find_flags,
    warnings_of,
)
from quantlens.formats import read_model
from quantlens.formats.overview import overview
from quantlens.recipe import Recipe, recipe_from_toml, recipe_to_toml
from quantlens.report.files import write_report
from quantlens.workspace import Snapshot, Workspace, as_it_is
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
        workspace, progress = workspace.with_data(data), Progress(timeout=_SECONDS_A_RUN)
        snapshot = workspace.snapshot(recipe, progress, "always")
        show(snapshot)
        workspace.export(snapshot, path.with_stem("checked"), True, progress)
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
    json.dumps([Row(snapshot, id).to_json() for id in snapshot.reported], allow_nan=False)
    find_flags(snapshot)
    affected(snapshot)
    outline_of(snapshot.graph)
    warnings_of(snapshot)
    diff_plans(as_it_is(snapshot.source), snapshot)
