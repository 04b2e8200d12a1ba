"""Keeping the view up with the requests: a quick plan for each, and then the slow stages."""

from functools import partial

from PySide6.QtCore import QObject, Signal

from quantlens_gui.state.jobs import Jobs
from quantlens_gui.state.patience import Patience
from quantlens_gui.state.view import Request, Stage, View
from quantlens_gui.state.view_maker import ViewMaker


class Planning(QObject):
    replaced = Signal(object)  # The view, with the one before it.
    refused = Signal(object, object)  # The newest request, and why it has no plan.
    failed = Signal(object)

    # These exist once it has been started.
    maker: ViewMaker
    view: View
    _request: Request

    def __init__(self, parent: QObject, jobs: Jobs) -> None:
        super().__init__(parent)
        self.paused = False  # A slow stage was cancelled or failed.
        self.patience = Patience(self)  # With the view, while its successor is being made.
        self._quick, self._slow = jobs.planning, jobs.slow
        self._advancing: object = None

    @property
    def at_rest(self) -> bool:
        """The view will stay until the next edit."""
        waiting = self._quick.has(Stage.PLAN) or self._slow.has(*Stage)
        return not waiting and not self.view.request.is_preview and not self.view.is_sketch

    def start(self, maker: ViewMaker, view: View) -> None:
        self.stop()
        self.maker, self.view, self.paused = maker, view, False

    def stop(self) -> bool:
        """True if that cut a slow stage short."""
        was_slow = self._slow.has(*Stage)
        self._quick.cancel(Stage.PLAN)
        self._slow.cancel(*Stage)
        return was_slow

    def ask(self, request: Request) -> None:
        self._request = request
        self.patience.begin()
        work = partial(self.maker.view, request)
        self._quick.submit(Stage.PLAN, work, self._take, partial(self._refuse, request))

    def _take(self, view: View) -> None:
        before, stage = self.view, None if self.paused else view.next_stage
        is_newest = not self._quick.has(Stage.PLAN)
        if is_newest:
            # Refining waits for the end of a drag.
            self._advance(
                view, None if stage is Stage.REFINE and view.request.is_preview else stage
            )
        if (
            stage
            and view.snapshot.pending
            and not before.snapshot.pending
            and before.snapshot.stats
        ):
            return  # The old figures say more than a plan with no ranges.
        self.view = view
        self.patience.end()
        if not is_newest:
            self.patience.begin()
        self.replaced.emit(before)

    def _advance(self, view: View, stage: Stage | None) -> None:
        """Measuring serves any recipe with the same data, so edits do not start it again."""
        recipes = list(filter(None, [view.request.recipe, view.baseline_recipe]))
        subject = stage, view.dataset, recipes if stage is Stage.REFINE else None
        if subject != self._advancing or not self._slow.has(*Stage):
            self._advancing = subject
            self._slow.cancel(*Stage)
            if stage:
                work = partial(self.maker.advance, recipes, stage)
                self._slow.submit(stage, work, lambda _: self.ask(self._request), self._pause)

    def _refuse(self, request: Request, error: Exception) -> None:
        if not self._quick.has(Stage.PLAN):
            self.paused |= self.view.is_sketch
            self.patience.end()
            self.refused.emit(request, error)

    def _pause(self, error: Exception) -> None:
        self.paused = True
        self.ask(self._request)
        self.failed.emit(error)
