"""A bar in a table's cell, as long as a share."""

from dataclasses import dataclass

from PySide6.QtCore import QRect
from PySide6.QtGui import QPainter

from quantlens_gui.widgets import theme

_HEIGHT, _END_GAP = 8, 8


@dataclass(frozen=True)
class ShareBar:
    share: float  # From 0 to 1.
    tone: str

    def __call__(self, painter: QPainter, cell: QRect) -> None:
        width = max(round((cell.width() - _END_GAP) * self.share), 1)
        top = cell.top() + (cell.height() - _HEIGHT) // 2
        painter.fillRect(cell.left(), top, width, _HEIGHT, theme.colour(self.tone))
