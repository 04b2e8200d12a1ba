"""When something that is about to be replaced counts as stale."""

from PySide6.QtCore import QObject, QTimer, Signal

_PATIENCE_MS = 200


class Patience(QObject):
    """Marking it at once would make every quick edit flicker."""

    changed = Signal(bool)  # `is_out`.

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.is_out = False
        self._timer = QTimer(self, singleShot=True, interval=_PATIENCE_MS)
        self._timer.timeout.connect(self._run_out)

    def begin(self) -> None:
        if not self._timer.isActive():
            self._timer.start()

    def end(self) -> None:
        self._timer.stop()
        if self.is_out:
            self.is_out = False
            self.changed.emit(self.is_out)

    def _run_out(self) -> None:
        self.is_out = True
        self.changed.emit(self.is_out)
