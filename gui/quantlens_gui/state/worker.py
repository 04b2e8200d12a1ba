"""A thread that runs named jobs in order, and hands their answers to the UI thread."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

from PySide6.QtCore import QObject, Qt, Signal

from quantlens.errors import Cancelled
from quantlens.task import Task

T = TypeVar("T")


@dataclass(eq=False)
class _Job:
    name: str
    task: Task
    future: Future[Any]
    done: Callable[[Any], object]
    failed: Callable[[Exception], object]
    wanted: bool = True


class Worker(QObject):
    changed = Signal()  # A job came or went, or made progress.
    _reported = Signal(object)
    _ended = Signal(object)

    def __init__(self, parent: QObject, failed: Callable[[Exception], object]) -> None:
        super().__init__(parent)
        self._progress: tuple[str, int, int] | None = None
        self._failed = failed
        self._thread = ThreadPoolExecutor(max_workers=1)
        self._jobs: list[_Job] = []
        self._reported.connect(self._note_progress)
        self._ended.connect(self._deliver, Qt.ConnectionType.QueuedConnection)

    @property
    def busy(self) -> bool:
        return bool(self._jobs)

    @property
    def status(self) -> tuple[str, int, int] | None:
        """The stage, done and total of the job in hand; or its name, until it reports."""
        job = next((job for job in self._jobs if job.wanted), None)
        if job is None:
            return None
        return self._progress if self._progress and job is self._jobs[0] else (job.name, 0, 0)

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
        for job in self._jobs:
            if job.name == name and job.future.cancel():
                job.wanted = False
        task = Task(lambda *progress: self._reported.emit(progress))
        job = _Job(name, task, self._thread.submit(work, task), done, failed or self._failed)
        self._jobs.append(job)
        job.future.add_done_callback(lambda _: self._ended.emit(job))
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
        self.cancel_all()
        self._thread.shutdown()

    def _note_progress(self, progress: tuple[str, int, int]) -> None:
        self._progress = progress
        self.changed.emit()

    def _deliver(self, job: _Job) -> None:
        self._jobs.remove(job)
        if not job.future.cancelled():
            self._progress = None
        if job.wanted:
            error = job.future.exception()
            if error is None:
                job.done(job.future.result())
            elif isinstance(error, Exception) and not isinstance(error, Cancelled):
                job.failed(error)
        self.changed.emit()
