"""Tells the review, the evaluation and the advice when a plan is ready, and when it is stale."""

from typing import NamedTuple

from PySide6.QtCore import QObject, QTimer, Signal

from quantlens.workspace import Workspace
from quantlens_gui.state.view import View

_PAUSE_MS = 300


class Subject(NamedTuple):
    workspace: Workspace
    view: View


class Analysis(QObject):
    started = Signal(object)  # With a view that will stay until the next edit.
    settled = Signal()  # A little later, so that a run of quick edits starts slow work once.
    stopped = Signal()  # What was found is stale.
    reset = Signal()  # What was found is of another model, or of other data.

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.subject: Subject | None = None
        self._pause = QTimer(self, singleShot=True, interval=_PAUSE_MS)
        self._pause.timeout.connect(self.settled)

    @property
    def about_to_evaluate(self) -> bool:
        return self._pause.isActive()

    def start(self, workspace: Workspace, view: View) -> None:
        if self.subject is None or self.subject.view.snapshot is not view.snapshot:
            self.stop()
            self.subject = Subject(workspace, view)
            self._pause.start()
            self.started.emit(view)

    def stop(self) -> None:
        if self.subject:
            self.subject = None
            self._pause.stop()
            self.stopped.emit()

    def forget(self) -> None:
        self.stop()
        self.reset.emit()
