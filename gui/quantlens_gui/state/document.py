"""The open model and its tuning. Edits return at once, and `changed` follows with their plan."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from PySide6.QtCore import QObject, Signal

from quantlens.advice import Flag, flags_of
from quantlens.errors import InputError
from quantlens.history import History
from quantlens.recipe import Recipe
from quantlens.report import Snapshot
from quantlens.task import Task
from quantlens.workspace import Workspace
from quantlens_gui.state.analysis import OUTPUTS, Analysis
from quantlens_gui.state.baseline import Against, Baseline
from quantlens_gui.state.focus import Focus
from quantlens_gui.state.sources import Sources
from quantlens_gui.state.standing import MEASURING, Standing, operator_standing, tensor_standing
from quantlens_gui.state.values import Values
from quantlens_gui.state.view import Planner, Request, Stage, View
from quantlens_gui.state.worker import Worker

T = TypeVar("T")

OPENING, READING = "Opening", "Reading the data"  # The names of jobs, as the status bar shows them.
_SLOW_STAGES = Stage.MEASURE, Stage.REFINE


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
        self.paused = False  # Slow work was cancelled or failed, and waits for `resume`.
        self._preview: Recipe | None = None
        self._planning = Worker(self, self.failed.emit)
        self.reader = Worker(self, self.failed.emit)  # For what a panel needs in order to paint.
        self._judging = Worker(self, self.failed.emit)
        self.tuner = Worker(self, self.failed.emit)
        self._workers = self._planning, self._judging, self.reader, self.tuner
        for worker in self._workers:
            worker.changed.connect(self.activity)
        self.focus = Focus(self)
        self.values = Values(self, self.reader)
        self.analysis = Analysis(self, self._planning, self._judging)
        self.analysis.failed.connect(self.failed)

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
        return any(worker.busy for worker in self._workers)

    @property
    def work(self) -> tuple[str, int, int] | None:
        """The stage, done and total of what the user is waiting for."""
        soon = (OUTPUTS, 0, 0) if self.analysis.about_to_evaluate else None
        return self._planning.status or self.tuner.status or self._judging.status or soon

    @property
    def can_cancel(self) -> bool:
        work = self.work
        return work is not None and (work[2] > 0 or work[0] in (OPENING, READING, *_SLOW_STAGES))

    @property
    def stale(self) -> bool:
        """The view is about to be replaced by one that takes a while."""
        return self._planning.has(Stage.MEASURE) and not self.view.snapshot.pending

    @property
    def awaits_ranges(self) -> bool:
        """What is skipped now may well not be, once the data has been measured."""
        snapshot = self.view.snapshot
        return snapshot.pending and snapshot.recipe.needs_ranges and not self.paused

    @property
    def editable(self) -> Snapshot:
        """The plan on show, under the newest recipe: an edit must not take back the one before."""
        snapshot = self.view.snapshot
        if snapshot.recipe == self.recipe:
            return snapshot
        return replace(snapshot, selection=snapshot.prepared.selection(self.recipe))

    def flags(self, id: str) -> tuple[Flag, ...]:
        """Found afresh, but only where the last search found any, so that they are never stale."""
        known = id in self.analysis.findings.flags and id in self.view.snapshot.plan.tensors
        return flags_of(self.view.snapshot, id) if known else ()

    def standing(self, key: str, flagged: bool = True) -> Standing:
        snapshot = self.view.snapshot
        of = operator_standing if key in snapshot.graph.operators else tensor_standing
        standing = of(snapshot, key)
        if standing.tone == "amber" and self.awaits_ranges:
            return MEASURING
        if standing.tone != "accent" or of is operator_standing:
            return standing
        fitting = self.view.next_stage is Stage.REFINE and not self.paused
        if fitting and snapshot.tensors[key].data:
            return standing._replace(icon="timer-sand", note="fitting")
        if flagged and self.flags(key):
            return standing._replace(icon="flag", tone="amber", note="poor")
        return standing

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
            self._planning.cancel(*Stage)
            self.advanced.emit()
            self.resume()

        self._planning.cancel(*_SLOW_STAGES)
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
        workspace, recipe = self._planner.workspace, self.recipe
        self._planning.submit(
            name, lambda task: work(workspace, workspace.snapshot(recipe, task), task), done
        )

    def cancel(self) -> None:
        slow = self._planning.has(*_SLOW_STAGES)
        for worker in self._planning, self._judging, self.tuner:
            worker.cancel_all()
        if self.is_open:
            self.paused |= slow
            self.analysis.give_way()
            self._refresh()

    def resume(self) -> None:
        self.paused = False
        self.analysis.stop()
        self._refresh()

    def shut_down(self) -> None:
        self.analysis.stop()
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
            return planner, planner.view(request, Stage.PLAN, task), refusal

        def take(answer: tuple[Planner, View, InputError | None]) -> None:
            for worker in self._workers:
                worker.cancel_all()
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

        self._planning.cancel_all()
        self._planning.submit(OPENING, read, take, self._refuse)

    def _go(self, history: History) -> None:
        if history.recipe != self.recipe:
            self.baseline.previous = self.recipe
            self.advanced.emit()
        self.history, self._preview = history, None
        self._refresh()

    @property
    def _request(self) -> Request:
        against = self.baseline.target(self.sources.model)
        if self._preview and self.baseline.kind is Against.PREVIOUS:
            against = self.recipe
        return Request(self.history, self._preview or self.recipe, against)

    def _refresh(self) -> None:
        request = self._request
        if request.recipe != self.view.snapshot.recipe:
            self.analysis.stop()
        self._planning.cancel(Stage.REFINE)
        work = partial(self._planner.view, request, Stage.PLAN)
        self._planning.submit(Stage.PLAN, work, self._take, partial(self._go_back, request))
        self.edited.emit()

    def _take(self, view: View) -> None:
        before, stage = self.view.snapshot, None if self.paused else view.next_stage
        # Refining waits for the end of a drag, and the next edit cancels it.
        waits = self._planning.has(Stage.PLAN) or (stage is Stage.REFINE and self._preview)
        if stage and not waits:
            work = partial(self._planner.view, self._request, stage)
            self._planning.submit(stage, work, self._take, self._pause)
        if stage and view.snapshot.pending and before.stats and not before.pending:
            return  # The old figures say more than a plan with no ranges.
        self.view = view
        self.focus.carry_over(before, view.snapshot)
        if self._preview is None and not self._planning.has(*Stage):
            self.analysis.start(self._planner.workspace, view)
        self.changed.emit()

    def _go_back(self, request: Request, error: Exception) -> None:
        """The last good plan stays."""
        good = self.view.request
        if not self._planning.has(Stage.PLAN) and request != good:
            if isinstance(request.against, Path) and request.against != good.against:
                self.baseline.kind = Against.PREVIOUS
            if request.recipe != good.recipe and self.baseline.kind is Against.PREVIOUS:
                self.baseline.previous = self.view.baseline_recipe
            self.history, self._preview = good.history, None
            self.analysis.start(self._planner.workspace, self.view)
        self.edited.emit()
        self.failed.emit(error)

    def _pause(self, error: Exception) -> None:
        self.paused = True
        self._refuse(error)

    def _refuse(self, error: Exception) -> None:
        if self.is_open:
            self._refresh()  # Take up what was cancelled to make way.
        self.failed.emit(error)
