"""When a figure that is about to be replaced is marked as stale."""

from PySide6.QtCore import QObject, QTimer, Signal

_DELAY_MS = 200  # Marking it at once would make every quick edit flicker.


class StaleTimer(QTimer):
    changed = Signal(bool)  # `is_stale`.

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent, singleShot=True, interval=_DELAY_MS)
        self.is_stale = False
        self.timeout.connect(lambda: self._set_stale(True))

    def begin(self) -> None:
        if not self.isActive():
            self.start()

    def end(self) -> None:
        self.stop()
        self._set_stale(False)

    def _set_stale(self, is_stale: bool) -> None:
        if is_stale != self.is_stale:
            self.is_stale = is_stale
            self.changed.emit(is_stale)
