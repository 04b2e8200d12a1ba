"""Background work. Everything that the window does off the UI thread is a `Job`.

One rule covers cancelling and stale answers: starting a job cancels its previous run, and a
cancelled run never answers. Answers and errors arrive on the UI thread.
"""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import Any, ClassVar, NamedTuple, TypeVar

from PySide6.QtCore import QObject, Qt, Signal

from quantlens._util.errors import Cancelled
from quantlens._util.progress import TIMEOUT, Progress

T = TypeVar("T")
OnError = Callable[[Exception], object]

_THREADS = 16  # More than there are queues, so that no queue waits for another.
_REPORT_SECONDS = 0.05
_TIME_SLICE_SECONDS = 0.005
_LONGEST_YIELD_SECONDS = 0.1  # The UI thread may itself be waiting for the job to end.


class Queue(IntEnum):
    """The runs of one queue take turns. The status bar shows the first queue that has work."""

    PLANNING = auto()  # Opening a model and planning each edit, which the live diff waits for.
    WORKSPACE = auto()  # Slow work on the workspace, which only one thread may do at a time.
    OWN = auto()  # The job has a queue to itself.
    ANALYSIS = auto()  # Findings, counts, and the error on LiteRT.


class Status(NamedTuple):
    stage: str
    done: int = 0
    total: int = 0

    @property
    def text(self) -> str:
        return f"{self.stage} {self.done:,} of {self.total:,}" if self.total else f"{self.stage}…"


@dataclass(eq=False)
class Job:
    scheduler: "Scheduler"
    title: str
    queue: Queue = Queue.OWN
    quiet: bool = False  # The status bar does not show it, and Esc does not cancel it.
    writes: bool = False  # It writes a file for the user, so it goes on when another model opens.

    @property
    def is_running(self) -> bool:
        """True from `start` until it answers or is cancelled."""
        return any(run.job is self and run.is_wanted for run in self.scheduler.runs)

    @property
    def status(self) -> Status | None:
        runs = (run for run in self.scheduler.runs if run.job is self and run.is_wanted)
        return next((run.status for run in runs), None)

    def start(
        self,
        work: Callable[[Progress], T],
        done: Callable[[T], object],
        failed: OnError | None = None,
    ) -> None:
        self.cancel()
        self.scheduler.add(_Run(self, work, done, failed or self.scheduler.failed.emit))

    def cancel(self) -> None:
        self.scheduler.cancel(lambda job: job is self)


class Scheduler(QObject):
    changed = Signal()  # In `status`.
    failed = Signal(object)  # The error of a job that has no handler of its own.
    posted = Signal(object)  # From any thread: a function to call on the UI thread.

    timeout: ClassVar[float] = TIMEOUT  # For one run of a model; the command line may change it.

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.runs: list[_Run] = []  # A cancelled run keeps its turn until its work has stopped.
        self._pool = ThreadPoolExecutor(_THREADS)
        self._is_shut_down = False
        self.posted.connect(self._call, Qt.ConnectionType.QueuedConnection)

    @property
    def status(self) -> Status | None:
        shown = [run for run in self.runs if run.is_wanted and not run.job.quiet]
        return min(shown, key=lambda run: run.job.queue).status if shown else None

    @property
    def is_writing(self) -> bool:
        return any(run.is_wanted and run.job.writes for run in self.runs)

    def add(self, run: "_Run") -> None:
        if not self._is_shut_down:  # Timers still fire and panels still paint while it closes.
            self.runs.append(run)
            self._start_next()

    def cancel(self, which: Callable[[Job], bool] = lambda job: True) -> None:
        if cancelled := [run for run in self.runs if run.is_wanted and which(run.job)]:
            for run in cancelled:
                run.cancel()
            self.runs = [run for run in self.runs if run.is_wanted or run.future]
            self._start_next()

    def shut_down(self) -> None:
        """Waits, so that no child process or draft is left behind."""
        self._is_shut_down = True
        self.cancel()
        self._pool.shutdown()

    def _start_next(self) -> None:
        # Reversed, so that the earliest run of each queue is the one that stays.
        for run in {run.queue: run for run in reversed(self.runs)}.values():
            if run.future is None:
                run.future = self._pool.submit(run.work, run)
                run.future.add_done_callback(self._post_answer)
        # Posted, since painting starts jobs, and Qt crashes if the status bar repaints inside it.
        self.posted.emit(self.changed.emit)

    def _post_answer(self, future: Future[Any]) -> None:
        self.posted.emit(lambda: self._answer(future))

    def _answer(self, future: Future[Any]) -> None:
        run, error = next(run for run in self.runs if run.future is future), future.exception()
        self.runs.remove(run)
        try:
            if run.is_wanted and error is None:
                run.done(future.result())
            elif run.is_wanted and isinstance(error, Exception) and type(error) is not Cancelled:
                run.failed(error)
        finally:
            self._start_next()

    def _call(self, function: Callable[[], object]) -> None:
        function()


class _Run(Progress):
    """One run of a job. The work reports through it, and is cancelled through it."""

    def __init__(
        self,
        job: Job,
        work: Callable[[Progress], Any],
        done: Callable[[Any], object],
        failed: OnError,
    ) -> None:
        super().__init__(timeout=Scheduler.timeout)
        self.job, self.work, self.done, self.failed = job, work, done, failed
        self.queue = job if job.queue is Queue.OWN else job.queue
        self.future: Future[Any] | None = None
        self.status = Status(job.title)
        self.is_wanted = True
        self._next_report = self._next_yield = 0.0

    def cancel(self) -> None:
        self.is_wanted = False
        super().cancel()

    def report(self, stage: str, done: int, total: int) -> None:
        """Work may report thousands of times a second, and Qt merges no signals."""
        self.raise_if_cancelled()
        if self.job.writes:  # Its stages alone would not say that a file is on its way.
            stage = f"{self.job.title}: {stage.lower()}"
        is_due = stage != self.status.stage or time.monotonic() > self._next_report
        self.status = Status(stage, done, total)
        if is_due:
            self._next_report = time.monotonic() + _REPORT_SECONDS
            self.job.scheduler.posted.emit(self.job.scheduler.changed.emit)

    def raise_if_cancelled(self) -> None:
        """Also yields to the event loop: sharing the GIL makes painting three times slower."""
        super().raise_if_cancelled()
        if self.queue is not Queue.PLANNING and time.monotonic() > self._next_yield:
            handled = threading.Event()
            self.job.scheduler.posted.emit(handled.set)
            handled.wait(_LONGEST_YIELD_SECONDS)
            self._next_yield = time.monotonic() + _TIME_SLICE_SECONDS
