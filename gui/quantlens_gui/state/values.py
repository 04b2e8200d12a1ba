"""Histograms for painting. A constant is read from the file only once something would show it."""

from collections import deque

from PySide6.QtCore import QObject, Signal

from quantlens.graph import Tensor, TensorId
from quantlens.report import Snapshot
from quantlens.stats import TensorStats, constant_stats
from quantlens_gui.state.worker import Worker

_JOB = "Reading values"
_MOST_BYTES_IN_PASSING = 10_000_000
_MOST_WAITING = 128  # Those that were asked for longest ago have left the screen.
_BYTES_A_JOB = 1_000_000

Known = dict[Tensor, TensorStats | None]


class Values(QObject):
    arrived = Signal()

    def __init__(self, parent: QObject, worker: Worker) -> None:
        super().__init__(parent)
        self._worker = worker
        self._constants: Known = {}
        self._waiting: deque[Tensor] = deque(maxlen=_MOST_WAITING)

    def forget(self) -> None:
        self._constants = {}
        self._waiting.clear()

    def known(self, snapshot: Snapshot, id: TensorId) -> TensorStats | None:
        return (snapshot.stats or {}).get(id) or self._constants.get(stored_form(snapshot, id))

    def of(self, snapshot: Snapshot, id: TensorId, in_passing: bool = False) -> TensorStats | None:
        """None if it has no values, or until `arrived`. A large one is not read in passing."""
        tensor = stored_form(snapshot, id)
        if tensor.data and tensor not in self._constants:
            if not in_passing or (
                tensor.data.nbytes <= _MOST_BYTES_IN_PASSING and tensor not in self._waiting
            ):
                self._waiting.append(tensor)
            self._read_next()
        return self.known(snapshot, id)

    def _read_next(self) -> None:
        if self._worker.has(_JOB):
            return
        batch, size = [], 0
        while self._waiting and size < _BYTES_A_JOB:
            if (tensor := self._waiting.pop()).data and tensor not in self._constants:
                self._constants[tensor] = None  # So it stays, if it cannot be read.
                batch.append(tensor)
                size += tensor.data.nbytes
        if batch:
            self._worker.submit(_JOB, lambda _: {t: constant_stats(t) for t in batch}, self._take)

    def _take(self, known: Known) -> None:
        self._constants |= known
        self._read_next()
        self.arrived.emit()


def stored_form(snapshot: Snapshot, id: TensorId) -> Tensor:
    graph = snapshot.graph
    return graph.stored_form(id) if id in graph.tensors else snapshot.tensors[id]
