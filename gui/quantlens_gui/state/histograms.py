"""Histograms for painting. A constant is read from the file only once something would show it."""

from collections import deque

from PySide6.QtCore import QObject, Signal

from quantlens.calibrate import TensorStats, constant_stats
from quantlens.graph import Tensor, TensorId
from quantlens.workspace import Snapshot
from quantlens_gui.state.jobs import Job, Scheduler

_SMALL_BYTES = 10_000_000
_MAX_WAITING = 128  # Those that were asked for longest ago have left the screen.
_BYTES_A_JOB = 1_000_000

Known = dict[Tensor, TensorStats | None]


class Histograms(QObject):
    arrived = Signal()

    def __init__(self, scheduler: Scheduler) -> None:
        super().__init__(scheduler)
        self._job = Job(scheduler, "Reading values", quiet=True)
        self._constants: Known = {}
        self._waiting: deque[Tensor] = deque(maxlen=_MAX_WAITING)

    def forget(self) -> None:
        self._constants = {}
        self._waiting.clear()

    def known(self, snapshot: Snapshot, id: TensorId) -> TensorStats | None:
        return (snapshot.stats or {}).get(id) or self._constants.get(stored_form(snapshot, id))

    def of(self, snapshot: Snapshot, id: TensorId, if_small: bool = False) -> TensorStats | None:
        """None if it has no values, or until `arrived`. `if_small` skips a large constant."""
        tensor = stored_form(snapshot, id)
        if tensor.data and tensor not in self._constants:
            if not if_small or (tensor.data.nbytes <= _SMALL_BYTES and tensor not in self._waiting):
                self._waiting.append(tensor)
            self._read_next()
        return self.known(snapshot, id)

    def _read_next(self) -> None:
        if self._job.is_running:
            return
        batch, size = [], 0
        while self._waiting and size < _BYTES_A_JOB:
            if (tensor := self._waiting.pop()).data and tensor not in self._constants:
                self._constants[tensor] = None  # If reading fails, it is not tried again.
                batch.append(tensor)
                size += tensor.data.nbytes
        if batch:
            self._job.start(lambda _: {t: constant_stats(t) for t in batch}, self._take)

    def _take(self, known: Known) -> None:
        self._constants |= known
        self._read_next()
        self.arrived.emit()


def stored_form(snapshot: Snapshot, id: TensorId) -> Tensor:
    graph = snapshot.graph
    return graph.stored_form(id) if id in graph.tensors else snapshot.tensors[id]
