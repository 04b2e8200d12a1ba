"""Fixes for the plan on show. Each costs a plan or a few, so they are found when asked for."""

from collections.abc import Callable, Hashable
from functools import partial

from PySide6.QtCore import QObject, Signal

from quantlens.advice import Advisor, Fix
from quantlens_gui.state.analysis import Analysis
from quantlens_gui.state.worker import Worker

Fixes = tuple[Fix, ...]


class Advice(QObject):
    arrived = Signal()

    def __init__(self, analysis: Analysis, worker: Worker) -> None:
        super().__init__(analysis)
        self._analysis, self._worker = analysis, worker
        self._answers: dict[tuple[str, Hashable], Fixes] = {}
        self._asked: dict[str, Hashable] = {}  # The last subject of each job.
        analysis.stopped.connect(self.stop)

    def fixes(self, lane: str, subject: Hashable, ask: Callable[[Advisor], Fixes]) -> Fixes | None:
        """None until `arrived`. A question replaces its lane's last one."""
        job = f"Planning fixes for {lane}"
        answer = self._answers.get((job, subject))
        if answer is None and self._analysis.subject and self._asked.get(job) != subject:
            workspace, view = self._analysis.subject
            self._asked[job] = subject
            self._worker.cancel(job)
            self._worker.submit(
                job,
                lambda task: ask(Advisor(workspace, view.snapshot, task)),
                partial(self._take, (job, subject)),
            )
        return answer

    def stop(self) -> None:
        self._worker.cancel(*self._asked)
        self._answers, self._asked = {}, {}

    def _take(self, question: tuple[str, Hashable], fixes: Fixes) -> None:
        self._answers[question] = fixes
        self.arrived.emit()
