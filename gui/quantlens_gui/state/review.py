"""What a pass over the plan turns up: skipped and ruined tensors, and each setting's reach."""

from functools import partial

from PySide6.QtCore import QObject, Signal

from quantlens.advice import Flag, affected, flags_of
from quantlens.graph import TensorId
from quantlens.report import Snapshot
from quantlens_gui.state.analysis import Analysis
from quantlens_gui.state.findings import NO_FINDINGS, Findings, findings_of
from quantlens_gui.state.view import View
from quantlens_gui.state.worker import Worker

_FINDINGS, _COUNTS = "Looking for flaws", "Counting"


class Review(QObject):
    found = Signal()
    counted = Signal()

    def __init__(self, analysis: Analysis, worker: Worker) -> None:
        super().__init__(analysis)
        self._analysis, self._worker = analysis, worker
        self._forget()
        analysis.started.connect(self._find)
        analysis.rested.connect(self._count)
        analysis.stopped.connect(self._stop)
        analysis.forgot.connect(self._forget)

    def flags(self, snapshot: Snapshot, id: TensorId) -> tuple[Flag, ...]:
        """Found afresh, but only where the last search found any, so that they are never stale."""
        known = id in self.findings.flagged and id in snapshot.plan.tensors
        return flags_of(snapshot, id) if known else ()

    def _forget(self) -> None:
        self.findings = NO_FINDINGS
        self.affected: dict[str, int] = {}  # By setting.
        self._stop()

    def _stop(self) -> None:
        self._worker.cancel(_FINDINGS, _COUNTS)
        self.affected_stale = True
        self.counted.emit()

    def _find(self, view: View) -> None:
        work = partial(findings_of, view.snapshot, self.findings)
        self._worker.submit(_FINDINGS, work, self._take_findings)

    def _count(self) -> None:
        assert self._analysis.subject
        snapshot = self._analysis.subject.view.snapshot
        self._worker.submit(_COUNTS, partial(affected, snapshot), self._take_counts)

    def _take_findings(self, findings: Findings) -> None:
        self.findings = findings
        self.found.emit()

    def _take_counts(self, counts: dict[str, int]) -> None:
        self.affected, self.affected_stale = counts, False
        self.counted.emit()
