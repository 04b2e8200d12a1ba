"""Where the export's time and memory go. It is worked out only while a panel shows it."""

from functools import partial

from PySide6.QtCore import QObject, Signal

from quantlens.explain.breakdown import Breakdown, breakdown
from quantlens.workspace.obstacles import NoRanges
from quantlens_gui.state.analysis import Analysis
from quantlens_gui.state.jobs import Job, Scheduler


class Costs(QObject):
    changed = Signal()

    def __init__(self, analysis: Analysis, scheduler: Scheduler) -> None:
        super().__init__(analysis)
        self._analysis = analysis
        self._job = Job(scheduler, "Adding up the costs", quiet=True)
        self._askers: set[object] = set()
        self._forget()
        analysis.started.connect(self._start)
        analysis.stopped.connect(self._stop)
        analysis.reset.connect(self._forget)

    def want(self, asker: object, wanted: bool) -> None:
        if wanted:
            self._askers.add(asker)
            self._start()
        else:
            self._askers.discard(asker)

    def _forget(self) -> None:
        self.breakdown: Breakdown | None = None
        self._stop()

    def _stop(self) -> None:
        self._job.cancel()
        self.is_stale, self.why_not = True, ""
        self.changed.emit()

    def _start(self) -> None:
        subject = self._analysis.subject
        if not (subject and self._askers and self.is_stale) or self._job.is_running:
            return
        if isinstance(subject.view.snapshot.obstacle, NoRanges):
            self.breakdown = None
            self.why_not = "The costs are known once the activations have ranges. Choose data."
            self.changed.emit()
        else:
            self._job.start(partial(breakdown, subject.view.snapshot), self._take)

    def _take(self, found: Breakdown) -> None:
        self.breakdown, self.is_stale = found, False
        self.changed.emit()
