"""Fixes for the plan on show. Each costs a plan or a few, so they are found when asked for."""

from collections.abc import Callable, Hashable
from functools import partial

from PySide6.QtCore import QObject, Signal

from quantlens.explain import Advisor, Fix
from quantlens_gui.state.analysis import Analysis
from quantlens_gui.state.jobs import Job, Queue, Scheduler

Fixes = tuple[Fix, ...]


class Advice(QObject):
    arrived = Signal()

    def __init__(self, analysis: Analysis, scheduler: Scheduler) -> None:
        super().__init__(analysis)
        self._analysis, self._scheduler = analysis, scheduler
        self._answers: dict[tuple[str, Hashable], Fixes] = {}
        self._asked: dict[str, Hashable] = {}  # The last subject of each topic.
        self._jobs: dict[str, Job] = {}
        analysis.stopped.connect(self.stop)

    def fixes(self, topic: str, subject: Hashable, ask: Callable[[Advisor], Fixes]) -> Fixes | None:
        """None until `arrived`. Asking cancels the previous question on the same topic."""
        answer = self._answers.get((topic, subject))
        if answer is None and self._analysis.subject and self._asked.get(topic) != subject:
            workspace, view = self._analysis.subject
            self._asked[topic] = subject
            job = Job(self._scheduler, "Planning fixes", Queue.WORKSPACE)
            self._jobs.setdefault(topic, job).start(
                lambda progress: ask(Advisor(workspace, view.snapshot, progress)),
                partial(self._take, (topic, subject)),
            )
        return answer

    def stop(self) -> None:
        for job in self._jobs.values():
            job.cancel()
        self._answers, self._asked = {}, {}

    def _take(self, question: tuple[str, Hashable], fixes: Fixes) -> None:
        self._answers[question] = fixes
        self.arrived.emit()
