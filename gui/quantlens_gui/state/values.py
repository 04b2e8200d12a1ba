"""Histograms for painting. A constant is read from the file only once its row is on screen."""

from PySide6.QtCore import QObject, Signal

from quantlens.graph import Tensor, TensorId
from quantlens.report import Snapshot
from quantlens.stats import TensorStats, constant_stats
from quantlens_gui.state.worker import Worker


class Values(QObject):
    arrived = Signal(str)

    def __init__(self, parent: QObject, worker: Worker) -> None:
        super().__init__(parent)
        self._worker = worker
        self._constants: dict[Tensor, TensorStats | None] = {}

    def forget(self) -> None:
        self._constants = {}

    def known(self, snapshot: Snapshot, id: TensorId) -> TensorStats | None:
        return (snapshot.stats or {}).get(id) or self._constants.get(stored_form(snapshot, id))

    def of(self, snapshot: Snapshot, id: TensorId) -> TensorStats | None:
        """None if it has no values, or until `arrived` names it."""
        tensor, constants = stored_form(snapshot, id), self._constants
        if tensor.data and tensor not in constants:
            constants[tensor] = None

            def keep(stats: TensorStats | None) -> None:
                constants[tensor] = stats
                self.arrived.emit(id)

            self._worker.submit(f"values {id}", lambda _: constant_stats(tensor), keep)
        return self.known(snapshot, id)


def stored_form(snapshot: Snapshot, id: TensorId) -> Tensor:
    graph = snapshot.graph
    return graph.stored_form(id) if id in graph.tensors else snapshot.tensors[id]
