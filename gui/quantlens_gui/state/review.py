"""The plan's skipped and flagged tensors, and how many tensors each setting affects."""

from functools import partial

from PySide6.QtCore import QObject, Signal

from quantlens.explain import Flag, affected, flags_of
from quantlens.graph import TensorId
from quantlens.workspace import Snapshot
from quantlens_gui.state.analysis import Analysis
from quantlens_gui.state.findings import NO_FINDINGS, Findings, findings_of
from quantlens_gui.state.jobs import Job, Queue, Scheduler
from quantlens_gui.state.view import View


class Review(QObject):
    found = Signal()
    counted = Signal()

    def __init__(self, analysis: Analysis, scheduler: Scheduler) -> None:
        super().__init__(analysis)
        self._analysis = analysis
        self._findings_job = Job(scheduler, "Looking for flaws", Queue.ANALYSIS, quiet=True)
        self._counts_job = Job(scheduler, "Counting", Queue.ANALYSIS, quiet=True)
        self._forget()
        analysis.started.connect(self._find)
        analysis.settled.connect(self._count)
        analysis.stopped.connect(self._stop)
        analysis.reset.connect(self._forget)

    def flags(self, snapshot: Snapshot, id: TensorId) -> tuple[Flag, ...]:
        """Computed now, so never stale. To save time, only for a tensor that was flagged before."""
        known = id in self.findings.flagged and id in snapshot.plan.tensors
        return flags_of(snapshot, id) if known else ()

    def _forget(self) -> None:
        self.findings = NO_FINDINGS
        self.affected: dict[str, int] = {}  # By setting.
        self._stop()

    def _stop(self) -> None:
        self._findings_job.cancel()
        self._counts_job.cancel()
        self.affected_stale = True
        self.counted.emit()

    def _find(self, view: View) -> None:
        work = partial(findings_of, view.snapshot, self.findings)
        self._findings_job.start(work, self._take_findings)

    def _count(self) -> None:
        assert self._analysis.subject
        snapshot = self._analysis.subject.view.snapshot
        self._counts_job.start(partial(affected, snapshot), self._take_counts)

    def _take_findings(self, findings: Findings) -> None:
        self.findings = findings
        self.found.emit()

    def _take_counts(self, counts: dict[str, int]) -> None:
        self.affected, self.affected_stale = counts, False
        self.counted.emit()
