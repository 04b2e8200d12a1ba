"""A bar for each sample's agreement, worst first. A click shows that sample."""

from collections.abc import Sequence

from PySide6.QtCore import QRectF, Qt, Signal
from PySide6.QtGui import QMouseEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from quantlens.metrics.gallery import RankedSample
from quantlens.metrics.verdict import Outcome
from quantlens_gui.widgets import markup, theme

_HEIGHT, _LEAST_BAR, _MOST_PITCH = 22, 3, 18
_TONES = {
    Outcome.UNPROVEN: "border",
    Outcome.KEEPS: "accent_bars",
    Outcome.LOSES_SOME: "amber_bars",
    Outcome.FAILS: "error",
}


class SampleStrip(QWidget):
    chosen = Signal(int)  # A place in the ranking.

    def __init__(self) -> None:
        super().__init__()
        self._ranking: Sequence[RankedSample] = ()
        self._current = 0
        self.setFixedHeight(_HEIGHT)
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        self.setToolTip(markup.tooltip("Each sample's agreement, worst first. Click to see one."))

    def show_ranking(self, ranking: Sequence[RankedSample], current: int) -> None:
        self._ranking, self._current = ranking, current
        self.update()

    @property
    def _pitch(self) -> float:
        return min(self.width() / max(len(self._ranking), 1), _MOST_PITCH)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.chosen.emit(int(event.position().x() / self._pitch))

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self.mousePressEvent(event)

    def paintEvent(self, event: QPaintEvent) -> None:
        if not self._ranking:
            return
        painter, pitch = QPainter(self), self._pitch
        width = pitch - 1 if pitch > 4 else pitch
        painter.fillRect(QRectF(0, 0, pitch * len(self._ranking), _HEIGHT), theme.colour("band"))
        for at, sample in enumerate(self._ranking):
            height = max((sample.agreement or 0) / 100 * _HEIGHT, _LEAST_BAR)
            bar = QRectF(at * pitch, _HEIGHT - height, width, height)
            painter.fillRect(bar, theme.colour(_TONES[sample.outcome]))
        painter.setPen(theme.colour("text"))
        painter.drawRect(QRectF(self._current * pitch, 0, max(width - 1, 1), _HEIGHT - 1))
