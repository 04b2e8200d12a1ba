"""The open model and its tuning. Edits return at once, and `changed` follows with their plan."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial, reduce
from pathlib import Path
from typing import Any, TypeVar

from PySide6.QtCore import QObject, Signal

from quantlens._util.progress import Progress
from quantlens.graph import OperatorId
from quantlens.recipe import Recipe
from quantlens.search import searched_snapshot
from quantlens.workspace import History, Snapshot, Workspace
from quantlens_gui.state.advice import Advice
from quantlens_gui.state.analysis import Analysis
from quantlens_gui.state.baseline import Against, Baseline
from quantlens_gui.state.costs import Costs
from quantlens_gui.state.evaluation import Evaluation
from quantlens_gui.state.histograms import Histograms
from quantlens_gui.state.hurts import Hurts
from quantlens_gui.state.jobs import Job, Queue, Scheduler
from quantlens_gui.state.planning import Planning
from quantlens_gui.state.review import Review
from quantlens_gui.state.selection import Selection
from quantlens_gui.state.sources import DataPaths, Sources
from quantlens_gui.state.view import Request, Stage, View
from quantlens_gui.state.view_builder import Opened, ViewBuilder, open_model, with_data

T = TypeVar("T")


class Document(QObject):
    opening = Signal()  # Another model has been asked for.
    opened = Signal()  # Another model. `changed` and `edited` follow.
    edited = Signal()  # The recipe, the baseline or the files; not the steps of a drag.
    changed = Signal()  # The view.
    stepped = Signal()  # To another recipe or to other data, so earlier messages are old.
    failed = Signal(object)
    writing_cancelled = Signal()
    data_refused = Signal(object, object)  # Its paths, and the error. It follows `failed`.

    # These exist once a model is open.
    sources: Sources
    history: History
    baseline: Baseline

    def __init__(self, parent: QObject, store_folder: Path) -> None:
        super().__init__(parent)
        self.store_folder = store_folder  # Where named recipes are kept.
        self.is_open = False
        self._preview: Recipe | None = None
        self.scheduler = Scheduler(self)
        self._opening = Job(self.scheduler, "Opening", Queue.PLANNING)
        self._reading_data = Job(self.scheduler, "Reading the data", Queue.WORKSPACE)
        self.selection = Selection(self)
        self.histograms = Histograms(self.scheduler)
        self.planning = Planning(self, self.scheduler)
        self.analysis = Analysis(self)
        self.review = Review(self.analysis, self.scheduler)
        self.evaluation = Evaluation(self.analysis, self.scheduler)
        self.advice = Advice(self.analysis, self.scheduler)
        self.hurts = Hurts(self.analysis, self.scheduler)
        self.costs = Costs(self.analysis, self.scheduler)
        self.planning.replaced.connect(self._follow)
        self.planning.refused.connect(self._go_back)
        self.scheduler.failed.connect(self.failed)

    @property
    def view(self) -> View:
        return self.planning.view

    @property
    def recipe(self) -> Recipe:
        return self.history.recipe

    @property
    def unsaved(self) -> bool:
        return self.is_open and self.recipe != self.baseline.saved

    @property
    def previewing(self) -> bool:
        return self._preview is not None

    @property
    def busy(self) -> bool:
        return bool(self.scheduler.runs)

    @property
    def is_plan_pending(self) -> bool:
        """True while planning or measuring may still change which tensors are skipped."""
        snapshot = self.view.snapshot
        measuring = snapshot.pending and snapshot.recipe.needs_ranges and not self.planning.paused
        return measuring or self.view.is_placeholder

    @property
    def selected_operators(self) -> list[OperatorId]:
        """Those that are selected together, in running order."""
        group = self.selection.group
        return [id for id in self.view.snapshot.graph.operators if id in group] if group else []

    @property
    def editable(self) -> Snapshot:
        """The shown plan with the newest recipe, so that an edit builds on one not yet planned."""
        snapshot = self.view.snapshot
        if snapshot.recipe == self.recipe:
            return snapshot
        return replace(snapshot, selection=snapshot.prepared.selection(self.recipe))

    @property
    def workspace(self) -> Workspace:
        """Its writer also protects the open recipe, and the file that the diff compares with."""
        compared = [self.baseline.file] if self.baseline.file else []
        return self.planning.builder.workspace.also_reading(*compared, recipe=self.sources.recipe)

    def open(self, sources: Sources, recipe: Recipe, saved: Recipe | None = None) -> None:
        """The model that is open stays until this one has been read."""
        self._load(sources, History((recipe,)), Baseline(saved or recipe))

    def reload(self) -> None:
        """Keeps the tuning, even what is edited while the model is being read."""
        self._load(self.sources, self.history, None)

    def set_data(self, paths: DataPaths, settings: Mapping[str, Any] | None = None) -> None:
        """The data, and the settings that it needs, are taken only if they fit the model."""
        recipe = self.recipe.with_settings(settings or {})

        def take(builder: ViewBuilder) -> None:
            is_other = paths.data != self.sources.data
            self.sources = self.sources.with_data(paths)
            self.planning.start(builder, self.view)
            self.analysis.forget()
            self.stepped.emit()
            self.edit(self.recipe.with_settings(settings or {}))
            if is_other:  # Measuring new samples under the old settings too would double the wait.
                self.baseline.previous = None
                self._refresh()

        def refuse(error: Exception) -> None:
            self._refresh()  # Restart the planning that was stopped below.
            self.failed.emit(error)
            self.data_refused.emit(paths, error)

        self.planning.stop()
        read = partial(with_data, self.planning.builder.workspace, paths, recipe.settings)
        self._reading_data.start(lambda _: ViewBuilder(read()), take, refuse)

    def set(self, key: str, value: object) -> None:
        self.edit(self.recipe.with_settings({key: value}))

    def edit(self, recipe: Recipe) -> None:
        """One undo step."""
        self._go(self.history.pushed(recipe) if recipe != self.recipe else self.history)

    def edit_in_steps(self, recipes: Iterable[Recipe]) -> None:
        """One undo step for each. Only the last is planned."""
        self._go(reduce(History.pushed, recipes, self.history))

    def preview(self, recipe: Recipe | None) -> None:
        """Show a recipe without keeping it; None goes back."""
        self._preview = recipe
        self._ask()

    def undo(self) -> None:
        self._go(self.history.undone())

    def redo(self) -> None:
        self._go(self.history.redone())

    def mark_saved(self, path: Path, recipe: Recipe) -> None:
        self.sources, self.baseline.saved = replace(self.sources, recipe=path), recipe
        self._refresh()

    def compare_with(self, kind: Against, file: Path | None = None) -> None:
        self.baseline.choose(kind, file, self.recipe)
        self._refresh()

    def compare_with_recipe(self, name: str, recipe: Recipe) -> None:
        self.baseline.listed, self.baseline.listed_name = recipe, name
        self.compare_with(Against.LISTED)

    def pin(self) -> None:
        self.baseline.pinned = self.recipe
        self.compare_with(Against.PINNED)

    def run(
        self,
        name: str,
        work: Callable[[Workspace, Snapshot, Progress], T],
        done: Callable[[T], object],
        writes: bool = False,
    ) -> None:
        """Slow work on the finished plan of the present recipe, such as an export."""
        workspace, recipe = self.workspace, self.recipe
        # A new one, so that it cancels no other.
        job = Job(self.scheduler, name, Queue.WORKSPACE, writes=writes)
        job.start(
            lambda progress: work(
                workspace, searched_snapshot(workspace, recipe, progress), progress
            ),
            done,
        )
        self.hurts.give_way()

    @property
    def can_cancel(self) -> bool:
        """Cancelling an edit's plan would only start it again."""
        status = self.scheduler.status
        return status is not None and status.stage != Stage.PLAN

    def cancel(self) -> None:
        if self.scheduler.is_writing:
            self.writing_cancelled.emit()
        self.planning.paused |= self.planning.stop()
        self.scheduler.cancel(lambda job: not job.quiet)
        self.advice.stop()
        if self.is_open:
            self._refresh()

    def resume(self) -> None:
        self.planning.paused = False
        self.analysis.stop()
        self._refresh()

    def shut_down(self) -> None:
        self.analysis.stop()
        self.scheduler.shut_down()

    def _load(self, sources: Sources, history: History, baseline: Baseline | None) -> None:
        def take(opened: Opened) -> None:
            self.scheduler.cancel(lambda job: not job.writes)
            same = self.is_open and sources.model == self.sources.model
            outline = opened.view.outline
            if baseline:
                self.sources, self.history, self.baseline = opened.sources, history, baseline
            else:
                self.sources = replace(opened.sources, recipe=self.sources.recipe)
            self.is_open, self._preview = True, None
            self.planning.start(opened.builder, opened.view)
            self.histograms.forget()
            self.analysis.forget()
            keep = same and self.selection.key in outline.first
            self.selection.start(self.selection.key if keep else outline.opening_key)
            self.opened.emit()
            self.changed.emit()
            self._refresh()
            if opened.refusal:
                self.failed.emit(opened.refusal)
                self.data_refused.emit(sources.data_paths, opened.refusal)

        self.opening.emit()
        self._opening.start(partial(open_model, sources, history), take)

    def _go(self, history: History) -> None:
        if history.recipe != self.recipe:
            self.baseline.previous = self.recipe
            self.stepped.emit()
        if history.recipe.reading() != self.recipe.reading():
            self.planning.paused = False  # The work that was stopped, or failed, was other work.
        self.history, self._preview = history, None
        self._refresh()

    def _refresh(self) -> None:
        self._ask()
        self.edited.emit()

    def _ask(self) -> None:
        recipe = self._preview or self.recipe
        against = self.baseline.target(self.sources.model, self.recipe if self._preview else None)
        is_previous = self.baseline.kind is Against.PREVIOUS
        if recipe != self.view.snapshot.recipe:
            self.analysis.stop()
        self.planning.ask(Request(self.history, recipe, against, is_previous))

    def _follow(self, before: View) -> None:
        self.selection.carry_over(before.snapshot, self.view.snapshot)
        self._analyse()
        self.changed.emit()

    def _analyse(self) -> None:
        if self.planning.is_settled:
            self.analysis.start(self.planning.builder.workspace, self.view)

    def _go_back(self, request: Request, error: Exception) -> None:
        """Return to the last recipe that could be planned."""
        good = self.view.request
        if request != good:
            self.baseline.revert(request, self.view)
            self.history, self._preview = good.history, None
            self._analyse()
        self.edited.emit()
        self.failed.emit(error)
