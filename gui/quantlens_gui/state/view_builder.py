"""Opens a model and builds its views, off the UI thread."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from quantlens._util.errors import InputError
from quantlens._util.progress import Progress
from quantlens.explain import Diff, diff_models, diff_plans, warnings_of
from quantlens.formats import read_counterpart
from quantlens.formats.bundles import read_bundle
from quantlens.graph import Graph
from quantlens.recipe import SETTINGS, Recipe, Settings, read_recipe
from quantlens.search import searched_snapshot
from quantlens.workspace import History, Snapshot, Workspace, as_it_is
from quantlens_gui.state.diff_lines import NO_CHANGES, Changes, changes_of
from quantlens_gui.state.outline import outline_of
from quantlens_gui.state.sources import DataPaths, Sources
from quantlens_gui.state.tensor_groups import TensorGroups
from quantlens_gui.state.view import Request, Stage, View

_MAX_KEPT = 6
_MAX_BYTES_TO_AWAIT = 50_000_000  # A plan may read every weight.
_IN_FLOAT = {"mode": "float", "input_type": "float32", "output_type": "float32"}


class _Side(NamedTuple):
    snapshot: Snapshot
    next_stage: Stage | None


class ViewBuilder:
    """`advance` runs in the workspace queue, and the other methods in the planning queue."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        # For the baseline and for undo. Both threads use it, so it is replaced, never changed.
        self._kept: dict[Recipe, _Side] = {}
        self._files: dict[Path, Graph | Recipe] = {}
        self._groups = TensorGroups()

    def first_view(self, request: Request, progress: Progress) -> View:
        """A large model gets a placeholder, so that its structure shows at once."""
        if (file := self.workspace.source.source) and file.size <= _MAX_BYTES_TO_AWAIT:
            return self.view(request, progress)
        in_float = Recipe(request.recipe.settings).with_settings(_IN_FLOAT)
        bare = self.workspace.snapshot(in_float, progress, "never", refine=False)
        placeholder = replace(bare, selection=bare.prepared.selection(request.recipe))
        return self._view(request, placeholder, None, NO_CHANGES, Stage.PLAN)

    def view(self, request: Request, progress: Progress) -> View:
        """Uses what has been measured and refined so far, and runs no model."""
        against = self._read(request.against)
        sides = [self._side(request.recipe, progress, keep=not request.is_preview)]
        snapshot, changes, baseline = sides[0].snapshot, NO_CHANGES, None
        if isinstance(against, Recipe):
            baseline = self._fitting_the_data(against, request.recipe)
            sides.append(self._side(baseline, progress))
            changes = changes_of(diff_plans(sides[1].snapshot, snapshot), snapshot)
        elif against:
            changes = changes_of(self._diff_with_file(against, snapshot), snapshot)
        # A step that was left before its search had ended is compared as it was shown.
        last = sides[-1]
        is_left = request.is_against_previous and last.next_stage is Stage.REFINE
        wants_baseline = not is_left or last.snapshot.is_searched
        lacking = {side.next_stage for side in (sides if wants_baseline else sides[:1])}
        stage = next((each for each in Stage if each in lacking), None)
        view = self._view(request, snapshot, baseline, changes, stage)
        return replace(view, wants_baseline=wants_baseline)

    def advance(self, recipes: list[Recipe], stage: Stage, progress: Progress) -> None:
        """Do a slow stage's work, for the views that follow."""
        for recipe in recipes:
            if stage is Stage.REFINE:
                snapshot = searched_snapshot(self.workspace, recipe, progress, "always")
            else:
                snapshot = self.workspace.snapshot(recipe, progress, "always", refine=False)
            # Caching the result keeps a stage that failed to help from being run again.
            unrefined = stage is Stage.MEASURE and not snapshot.is_final
            self._keep(recipe, _Side(snapshot, Stage.REFINE if unrefined else None))

    def _view(
        self,
        request: Request,
        snapshot: Snapshot,
        baseline: Recipe | None,
        changes: Changes,
        stage: Stage | None,
    ) -> View:
        snapshot.warm_up()
        warnings_of(snapshot)  # Likewise, so that the UI thread finds them ready.
        self._groups = self._groups.updated(snapshot)
        return View(
            request,
            snapshot,
            self.workspace.dataset(request.recipe.settings),
            outline_of(snapshot.graph),
            baseline,
            changes,
            self._groups,
            self.workspace,
            stage,
        )

    def _side(self, recipe: Recipe, progress: Progress, keep: bool = True) -> _Side:
        side = self._kept.get(recipe)
        if side is None:
            snapshot = self.workspace.snapshot(recipe, progress, "never", refine=False)
            if snapshot.pending:
                return _Side(snapshot, Stage.MEASURE)
            side = _Side(snapshot, None if snapshot.is_final else Stage.REFINE)
        if keep and side.next_stage is None:
            self._keep(recipe, side)
        return side

    def _keep(self, recipe: Recipe, side: _Side) -> None:
        others = [item for item in self._kept.items() if item[0] != recipe]
        self._kept = dict([*others, (recipe, side)][-_MAX_KEPT:])

    def _fitting_the_data(self, baseline: Recipe, present: Recipe) -> Recipe:
        """A baseline from before the data was chosen may lack the settings that read it."""
        try:
            self.workspace.dataset(baseline.settings)
        except InputError:
            keys = (key for key, setting in SETTINGS.items() if setting.group == "data")
            return baseline.with_settings({key: present.settings.get(key) for key in keys})
        return baseline

    def _read(self, against: Recipe | Path | None) -> Recipe | Graph | None:
        """A file is read once for as long as it stays the baseline."""
        if not isinstance(against, Path):
            self._files = {}
            return against
        if against == self.workspace.path:
            return self.workspace.source
        if against not in self._files:
            is_recipe, source = against.suffix.lower() == ".toml", self.workspace.source
            read = read_recipe(against) if is_recipe else read_counterpart(against, source)
            self._files = {against: read}
        return self._files[against]

    def _diff_with_file(self, model: Graph, snapshot: Snapshot) -> Diff:
        if model is self.workspace.source:
            return diff_plans(self._untouched, snapshot)
        return diff_models(model, snapshot.result)

    @cached_property
    def _untouched(self) -> Snapshot:
        return as_it_is(self.workspace.source)


class Opened(NamedTuple):
    sources: Sources
    builder: ViewBuilder
    view: View
    refusal: InputError | None  # Of the data. The model is still worth showing.


def open_model(sources: Sources, history: History, progress: Progress) -> Opened:
    """Of a bundle with several models, the largest opens."""
    if (bundle := read_bundle(sources.model)) and len(bundle.models) > 1:
        largest = max(bundle.models, key=lambda each: each.source.size)
        sources = replace(sources, model=largest.source.path)
    judging = sources.with_data(DataPaths()).judging
    workspace, refusal = Workspace(sources.model, None, sources.stats, judging), None
    try:
        workspace = with_data(workspace, sources.data_paths, history.recipe.settings)
    except InputError as error:
        sources, refusal = sources.with_data(DataPaths()), error
    builder = ViewBuilder(workspace)
    view = builder.first_view(Request(history, history.recipe, None), progress)
    return Opened(sources, builder, view, refusal)


def with_data(workspace: Workspace, paths: DataPaths, settings: Settings) -> Workspace:
    """Raises if the samples do not fit the model."""
    judging = replace(workspace.judging, test_data=paths.test_data, labels=paths.labels)
    other = workspace.with_judging(paths.data, judging)
    other.dataset(settings)
    return other
