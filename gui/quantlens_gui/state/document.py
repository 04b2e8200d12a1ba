"""The open model and its tuning. Edits return at once, and `changed` follows with their plan."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from PySide6.QtCore import QObject, Signal

from quantlens.errors import InputError
from quantlens.history import History
from quantlens.recipe import Recipe
from quantlens.report import Snapshot
from quantlens.task import Task
from quantlens.workspace import Workspace
from quantlens_gui.state.analysis import Analysis
from quantlens_gui.state.baseline import Against, Baseline
from quantlens_gui.state.focus import Focus
from quantlens_gui.state.sources import Sources
from quantlens_gui.state.standing import MEASURING, Standing, operator_standing, tensor_standing
from quantlens_gui.state.values import Values
from quantlens_gui.state.view import Planner, Request, View
from quantlens_gui.state.worker import Worker

T = TypeVar("T")

# The names of jobs, as the status bar shows them.
OPENING, READING, PLANNING, MEASURING_JOB = "Opening", "Reading the data", "Planning", "Measuring"


class Document(QObject):
    opened = Signal()  # Another model. `edited` and `changed` follow.
    edited = Signal()  # The recipe, the baseline or the files.
    changed = Signal()  # The view.
    advanced = Signal()  # The user has moved on: to another recipe, or to other data.
    activity = Signal()
    failed = Signal(object)

    # These exist once a model is open.
    sources: Sources
    history: History
    baseline: Baseline
    view: View
    _planner: Planner

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.is_open = False
        self.paused = False  # Measuring was cancelled or failed, and waits for `resume`.
        self._preview: Recipe | None = None
        self._planning = Worker(self, self.failed.emit)
        self.reader = Worker(self, self.failed.emit)  # For what a panel needs in order to paint.
        self._judging = Worker(self, self.failed.emit)
        self._workers = self._planning, self._judging, self.reader
        for worker in self._workers:
            worker.changed.connect(self.activity)
        self.focus = Focus(self)
        self.values = Values(self, self.reader)
        self.analysis = Analysis(self, self._planning, self._judging)

    @property
    def recipe(self) -> Recipe:
        return self.history.recipe

    @property
    def unsaved(self) -> bool:
        return self.is_open and self.recipe != self.baseline.saved

    @property
    def busy(self) -> bool:
        return any(worker.busy for worker in self._workers)

    @property
    def work(self) -> tuple[str, int, int] | None:
        """The stage, done and total of what the user is waiting for."""
        return self._planning.status or self._judging.status

    @property
    def can_cancel(self) -> bool:
        work = self.work
        return work is not None and (work[2] > 0 or work[0] in (OPENING, READING, MEASURING_JOB))

    @property
    def stale(self) -> bool:
        """The view is about to be replaced by one that takes a while."""
        return self._planning.has(MEASURING_JOB) and not self.view.snapshot.pending

    @property
    def awaits_ranges(self) -> bool:
        """What is skipped now may well not be, once the data has been measured."""
        snapshot = self.view.snapshot
        return snapshot.pending and snapshot.recipe.needs_ranges and not self.paused

    def standing(self, key: str) -> Standing:
        snapshot = self.view.snapshot
        of = operator_standing if key in snapshot.graph.operators else tensor_standing
        standing = of(snapshot, key)
        return MEASURING if standing.tone == "amber" and self.awaits_ranges else standing

    def open(self, sources: Sources, recipe: Recipe, saved: Recipe | None = None) -> None:
        """The model that is open stays until this one has been read."""
        self._load(sources, History((recipe,)), Baseline(saved or recipe))

    def reload(self) -> None:
        self._load(self.sources, self.history, self.baseline)

    def set_data(self, data: Path | None) -> None:
        workspace, settings = self._planner.workspace, self.recipe.settings

        def read(task: Task) -> Planner:
            other = workspace.with_data(data)
            other.dataset(settings)
            return Planner(other)

        def take(planner: Planner) -> None:
            self._planner, self.sources = planner, replace(self.sources, data=data)
            self.analysis.forget()
            self._planning.cancel(PLANNING, MEASURING_JOB)
            self.advanced.emit()
            self.resume()

        self._planning.cancel(MEASURING_JOB)
        self._planning.submit(READING, read, take, self._refuse)

    def set(self, key: str, value: object) -> None:
        self.edit(self.recipe.with_settings({key: value}))

    def edit(self, recipe: Recipe) -> None:
        """One undo step."""
        self._go(self.history.pushed(recipe) if recipe != self.recipe else self.history)

    def preview(self, recipe: Recipe | None) -> None:
        """Show a recipe without keeping it; None goes back."""
        self._preview = recipe
        self._refresh()

    def undo(self) -> None:
        self._go(self.history.undone())

    def redo(self) -> None:
        self._go(self.history.redone())

    def mark_saved(self, path: Path, recipe: Recipe) -> None:
        self.sources, self.baseline.saved = replace(self.sources, recipe=path), recipe
        self._refresh()

    def compare_with(self, kind: Against, file: Path | None = None) -> None:
        self.baseline.kind, self.baseline.file = kind, file
        if kind is Against.PINNED and self.baseline.pinned is None:
            self.baseline.pinned = self.recipe
        self._refresh()

    def pin(self) -> None:
        self.baseline.pinned = self.recipe
        self.compare_with(Against.PINNED)

    def run(
        self, name: str, work: Callable[[Workspace, Snapshot, Task], T], done: Callable[[T], object]
    ) -> None:
        """Slow work on the finished plan of the present recipe, such as an export."""
        planner, recipe = self._planner, self.recipe
        self._planning.submit(
            name,
            lambda task: work(planner.workspace, planner.snapshot(recipe, "needed", task), task),
            done,
        )

    def cancel(self) -> None:
        measuring = self._planning.has(MEASURING_JOB)
        self._planning.cancel()
        self._judging.cancel()
        if self.is_open:
            self.paused |= measuring
            self.analysis.stop()
            self._refresh()

    def resume(self) -> None:
        self.paused = False
        self._refresh()

    def shut_down(self) -> None:
        for worker in self._workers:
            worker.shut_down()

    def _load(self, sources: Sources, history: History, baseline: Baseline) -> None:
        request = Request(history, history.recipe, None)

        def read(task: Task) -> tuple[Planner, View, InputError | None]:
            workspace, refusal = Workspace(sources.model), None
            try:
                with_data = workspace.with_data(sources.data)
                with_data.dataset(request.recipe.settings)
                workspace = with_data
            except InputError as error:  # The model is still worth showing.
                refusal = error
            planner = Planner(workspace)
            return planner, planner.view(request, "never", task), refusal

        def take(answer: tuple[Planner, View, InputError | None]) -> None:
            for worker in self._workers:
                worker.cancel()
            same = self.is_open and sources.model == self.sources.model
            self._planner, self.view, refusal = answer
            self.sources = replace(sources, data=None) if refusal else sources
            self.history, self.baseline, self._preview = history, baseline, None
            self.is_open, self.paused = True, False
            self.values.forget()
            self.analysis.forget()
            keep = same and self.focus.key in self.view.outline.first
            self.focus.start(self.focus.key if keep else self.view.outline.opening_key)
            self.opened.emit()
            self.edited.emit()
            self.changed.emit()
            self._refresh()
            if refusal:
                self.failed.emit(refusal)

        self._planning.cancel()
        self._planning.submit(OPENING, read, take, self._refuse)

    def _go(self, history: History) -> None:
        if history.recipe != self.recipe:
            self.baseline.previous = self.recipe
            self.advanced.emit()
        self.history, self._preview = history, None
        self._refresh()

    def _refresh(self) -> None:
        against = self.baseline.target(self.sources.model)
        if self._preview and self.baseline.kind is Against.PREVIOUS:
            against = self.recipe
        request = Request(self.history, self._preview or self.recipe, against)
        self.analysis.outdate(request.recipe)
        work = partial(self._planner.view, request, "never")
        self._planning.submit(PLANNING, work, self._take, partial(self._go_back, request))
        self.edited.emit()

    def _take(self, view: View) -> None:
        if view.pending and not self.paused:
            if not self._planning.has(PLANNING):
                work = partial(self._planner.view, view.request, "always")
                self._planning.submit(MEASURING_JOB, work, self._take, self._pause)
            if not self.view.snapshot.pending and self.view.snapshot.stats:
                return  # The old figures say more than a plan with no ranges.
        before, self.view = self.view, view
        self.focus.carry_over(before.snapshot, view.snapshot)
        if self._preview is None and not self._planning.has(PLANNING, MEASURING_JOB):
            self.analysis.start(self._planner, view.snapshot)
        self.changed.emit()

    def _go_back(self, request: Request, error: Exception) -> None:
        """The last good plan stays."""
        good = self.view.request
        if not self._planning.has(PLANNING) and request != good:
            if isinstance(request.against, Path) and request.against != good.against:
                self.baseline.kind = Against.PREVIOUS
            if request.recipe != good.recipe and self.baseline.kind is Against.PREVIOUS:
                self.baseline.previous = self.view.baseline_recipe
            self.history, self._preview = good.history, None
            self.analysis.start(self._planner, self.view.snapshot)
        self.edited.emit()
        self.failed.emit(error)

    def _pause(self, error: Exception) -> None:
        self.paused = True
        self._refuse(error)

    def _refuse(self, error: Exception) -> None:
        if self.is_open:
            self._refresh()  # Take up what was cancelled to make way.
        self.failed.emit(error)
