"""A thread that runs named jobs in order, and hands their answers to the UI thread."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

from PySide6.QtCore import QObject, Qt, Signal

from quantlens.errors import Cancelled
from quantlens.task import TIMEOUT, Task

T = TypeVar("T")

_SECONDS_BETWEEN_REPORTS = 0.05


@dataclass(eq=False)
class _Job:
    name: str
    task: Task
    future: Future[Any]
    done: Callable[[Any], object]
    failed: Callable[[Exception], object]
    wanted: bool = True

    def answer(self) -> None:
        error = self.future.exception()
        if error is None:
            self.done(self.future.result())
        elif isinstance(error, Exception) and not isinstance(error, Cancelled):
            self.failed(error)


class Worker(QObject):
    changed = Signal()  # A job came or went, or made progress.
    _reported = Signal()
    _ended = Signal(object)

    timeout: ClassVar[float] = TIMEOUT  # For one run of a model; the command line may change it.

    def __init__(self, parent: QObject, failed: Callable[[Exception], object]) -> None:
        super().__init__(parent)
        self._progress: dict[Task, tuple[str, int, int]] = {}
        self._quiet_until = 0.0
        self._is_shut = False
        self._failed = failed
        self._thread = ThreadPoolExecutor(max_workers=1)
        self._jobs: list[_Job] = []
        self._reported.connect(self.changed, Qt.ConnectionType.QueuedConnection)
        self._ended.connect(self._deliver, Qt.ConnectionType.QueuedConnection)

    @property
    def busy(self) -> bool:
        return bool(self._jobs)

    @property
    def status(self) -> tuple[str, int, int] | None:
        """The stage, done and total of the job in hand; or its name, until it reports."""
        job = next((job for job in self._jobs if job.wanted), None)
        return self._progress.get(job.task, (job.name, 0, 0)) if job else None

    def has(self, *names: str) -> bool:
        return any(job.name in names and job.wanted for job in self._jobs)

    def submit(
        self,
        name: str,
        work: Callable[[Task], T],
        done: Callable[[T], object],
        failed: Callable[[Exception], object] | None = None,
    ) -> None:
        """It replaces a waiting job of that name. A running one still answers, so that a drag
        that is quicker than the work sees some of its steps."""
        if self._is_shut:  # Timers still fire and panels still paint while the window closes.
            return
        for job in self._jobs:
            if job.name == name and job.future.cancel():
                job.wanted = False
        task: Task = Task(lambda *progress: self._report(task, progress), self.timeout)
        job = _Job(name, task, self._thread.submit(work, task), done, failed or self._failed)
        self._jobs.append(job)
        # The callback must not hold the job: that cycle would keep a large answer alive.
        job.future.add_done_callback(self._ended.emit)
        self.changed.emit()

    def cancel(self, *names: str) -> None:
        """Stop these jobs. They give no answer."""
        for job in self._jobs:
            if job.name in names:
                job.wanted = False
                job.future.cancel()
                job.task.cancel()
        self.changed.emit()

    def cancel_all(self) -> None:
        self.cancel(*(job.name for job in self._jobs))

    def shut_down(self) -> None:
        """Waits, so that no child process or draft is left behind."""
        self._is_shut = True
        self.cancel_all()
        self._thread.shutdown()

    def _report(self, task: Task, progress: tuple[str, int, int]) -> None:
        """On the worker's thread, maybe thousands of times a second. Qt merges no signals."""
        stage = self._progress.get(task, ("",))[0]
        self._progress[task] = progress
        if progress[0] != stage or time.monotonic() > self._quiet_until:
            self._quiet_until = time.monotonic() + _SECONDS_BETWEEN_REPORTS
            self._reported.emit()

    def _deliver(self, future: Future[Any]) -> None:
        job = next(job for job in self._jobs if job.future is future)
        self._jobs.remove(job)
        self._progress.pop(job.task, None)
        try:
            if job.wanted:
                job.answer()
        finally:
            self.changed.emit()
