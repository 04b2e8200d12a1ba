"""A worker that stands aside while the UI thread is busy.

Threads share the GIL evenly, and pay for each handover: beside a busy worker, painting takes
three times as long.
"""

import threading
import time
from collections.abc import Callable
from typing import TypeVar

from PySide6.QtCore import QObject, Qt, Signal

from quantlens.task import Task
from quantlens_gui.state.worker import Worker

T = TypeVar("T")

_TURN_SECONDS = 0.005
_LONGEST_WAIT = 0.1  # The UI thread may be waiting for this one.


class PoliteWorker(Worker):
    """Where a job checks for a cancel, it also waits until the event loop has come round."""

    _knocked = Signal()

    def __init__(self, parent: QObject, failed: Callable[[Exception], object]) -> None:
        super().__init__(parent, failed)
        self._answered = threading.Event()
        self._turn_ends = 0.0
        self._knocked.connect(self._answer, Qt.ConnectionType.QueuedConnection)

    def submit(
        self,
        name: str,
        work: Callable[[Task], T],
        done: Callable[[T], object],
        failed: Callable[[Exception], object] | None = None,
    ) -> None:
        super().submit(name, lambda task: work(_PoliteTask(task, self._give_way)), done, failed)

    def _give_way(self) -> None:
        if time.monotonic() > self._turn_ends:
            self._answered.clear()
            self._knocked.emit()
            self._answered.wait(_LONGEST_WAIT)
            self._turn_ends = time.monotonic() + _TURN_SECONDS

    def _answer(self) -> None:
        self._answered.set()


class _PoliteTask(Task):
    def __init__(self, task: Task, give_way: Callable[[], None]) -> None:
        super().__init__(task.report, task.timeout)
        self._task, self._give_way = task, give_way

    def raise_if_cancelled(self) -> None:
        self._task.raise_if_cancelled()
        self._give_way()
