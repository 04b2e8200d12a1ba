"""Turns each edit into a view: a quick plan first, and then any measuring and refining."""

from functools import partial

from PySide6.QtCore import QObject, Signal

from quantlens_gui.state.jobs import Job, Queue, Scheduler
from quantlens_gui.state.stale_timer import StaleTimer
from quantlens_gui.state.view import Request, Stage, View
from quantlens_gui.state.view_builder import ViewBuilder


class Planning(QObject):
    replaced = Signal(object)  # With the view that was shown before.
    refused = Signal(object, object)  # The newest request, and why it has no plan.

    # These exist once it has been started.
    builder: ViewBuilder
    view: View
    _request: Request

    def __init__(self, parent: QObject, scheduler: Scheduler) -> None:
        super().__init__(parent)
        self.paused = False  # A slow stage was cancelled or failed.
        self.stale_timer = StaleTimer(self)
        self._plan = Job(scheduler, Stage.PLAN, Queue.PLANNING)
        self._slow_stage = Job(scheduler, Stage.MEASURE, Queue.WORKSPACE)
        self._slow_subject: object = None
        self._has_newer_request = False

    @property
    def is_settled(self) -> bool:
        """The view will stay until the next edit."""
        waiting = self._plan.is_running or self._slow_stage.is_running
        return not waiting and not self.view.request.is_preview and not self.view.is_placeholder

    def start(self, builder: ViewBuilder, view: View) -> None:
        self.stop()
        self.builder, self.view, self.paused = builder, view, False

    def stop(self) -> bool:
        """True if that cut a slow stage short."""
        was_slow = self._slow_stage.is_running
        self._plan.cancel()
        self._has_newer_request = False
        self._slow_stage.cancel()
        return was_slow

    def ask(self, request: Request) -> None:
        """A running plan is left to finish, so that a fast drag still shows some of its steps."""
        self._request, self._has_newer_request = request, self._plan.is_running
        self.stale_timer.begin()
        if not self._has_newer_request:
            work = partial(self.builder.view, request)
            self._plan.start(work, self._take, partial(self._refuse, request))

    def _take(self, view: View) -> None:
        before, stage = self.view, None if self.paused else view.next_stage
        if self._has_newer_request:
            self.ask(self._request)
        else:
            # Refining waits for the end of a drag.
            is_deferred = stage is Stage.REFINE and view.request.is_preview
            self._start_stage(view, None if is_deferred else stage)
        had_ranges = before.snapshot.stats and not before.snapshot.pending
        if stage and view.snapshot.pending and had_ranges:
            return  # The old figures say more than a plan with no ranges.
        self.view = view
        self.stale_timer.end()
        if self._plan.is_running:
            self.stale_timer.begin()
        self.replaced.emit(before)

    def _start_stage(self, view: View, stage: Stage | None) -> None:
        """Measuring serves any recipe with the same data, so edits do not start it again."""
        baseline = view.baseline_recipe if view.wants_baseline else None
        recipes = list(filter(None, [view.request.recipe, baseline]))
        subject = stage, view.dataset, recipes if stage is Stage.REFINE else None
        if subject != self._slow_subject or not self._slow_stage.is_running:
            self._slow_subject = subject
            self._slow_stage.cancel()
            if stage:
                work = partial(self.builder.advance, recipes, stage)
                self._slow_stage.title = stage
                self._slow_stage.start(work, lambda _: self.ask(self._request), self._pause)

    def _refuse(self, request: Request, error: Exception) -> None:
        if self._has_newer_request:
            self.ask(self._request)
        else:
            self.paused |= self.view.is_placeholder
            self.stale_timer.end()
            self.refused.emit(request, error)

    def _pause(self, error: Exception) -> None:
        self.paused = True
        self.ask(self._request)
        self._slow_stage.scheduler.failed.emit(error)
