"""The window's threads. There is one for each kind of work that must not wait for another."""

from collections.abc import Callable

from PySide6.QtCore import QObject, Signal

from quantlens_gui.state.polite import PoliteWorker
from quantlens_gui.state.view import Stage
from quantlens_gui.state.worker import Worker

OPENING, READING = "Opening", "Reading the data"  # The names of jobs, as the status bar shows them.

_LONG = OPENING, READING, Stage.MEASURE, Stage.REFINE


class Jobs(QObject):
    changed = Signal()  # Among those that the status bar shows.

    def __init__(self, parent: QObject, failed: Callable[[Exception], object]) -> None:
        super().__init__(parent)
        self.planning = Worker(self, failed)  # Opening, and the plan of each edit.
        self.slow = PoliteWorker(
            self, failed
        )  # The workspace's other work: measuring, fixes, exports.
        self.tuning = PoliteWorker(self, failed)
        self.judging = PoliteWorker(self, failed)  # Findings, and the error on LiteRT.
        self.reading = Worker(self, failed)  # What a panel needs in order to paint.
        self.drawing = PoliteWorker(self, failed)
        self._shown = self.planning, self.slow, self.tuning, self.judging
        self._all = (*self._shown, self.reading, self.drawing)
        for worker in self._shown:
            worker.changed.connect(self.changed)

    @property
    def busy(self) -> bool:
        return any(worker.busy for worker in self._all)

    @property
    def status(self) -> tuple[str, int, int] | None:
        """The stage, done and total of what the user is waiting for."""
        return next(filter(None, (worker.status for worker in self._shown)), None)

    @property
    def can_cancel(self) -> bool:
        """Not for work that is over before one could."""
        status = self.status
        return status is not None and (status[2] > 0 or status[0] in _LONG)

    def cancel_all(self) -> None:
        for worker in self._all:
            worker.cancel_all()

    def shut_down(self) -> None:
        self.cancel_all()  # All of them, before waiting for the first.
        for worker in self._all:
            worker.shut_down()
