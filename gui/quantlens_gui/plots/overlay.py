"""Lines, grips and labels over a plot, in pixels."""

from collections.abc import Sequence

from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QPainter, QPen

from quantlens_gui.widgets import theme

_LINE_HEIGHT, _MARGIN = 18, 7


class Overlay:
    def __init__(self, painter: QPainter, area: QRectF) -> None:
        self._painter, self._area = painter, area
        self._labels: list[QRectF] = []

    def say(self, sentence: str) -> None:
        self._painter.setFont(theme.font(13))
        self._painter.setPen(theme.colour("muted"))
        flags = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
        self._painter.drawText(self._area.adjusted(24, 0, -24, 0), flags, sentence)

    def shade(self, left: float, right: float) -> None:
        band = QRectF(left, self._area.top(), right - left, self._area.height())
        self._painter.fillRect(band & self._area, theme.colour("accent", 16))

    def grid(self, positions: Sequence[float]) -> None:
        self._painter.setPen(theme.colour("accent", 90))
        self._painter.drawLines([self._upright(x) for x in positions if self._shows(x)])

    def bound(self, x: float, solid: bool, grip: bool) -> None:
        if not self._shows(x):
            return
        painter = self._painter
        style = Qt.PenStyle.SolidLine if solid else Qt.PenStyle.DashLine
        painter.setPen(QPen(theme.colour("text" if grip else "muted"), 2 if grip else 1, style))
        painter.drawLine(self._upright(x))
        if grip:
            middle = self._area.center().y()
            painter.save()
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(theme.colour("panel"))
            painter.setBrush(theme.colour("text"))
            painter.drawRoundedRect(QRectF(x - 6, middle - 13, 12, 26), 5, 5)
            painter.fillRect(QRectF(x - 1, middle - 6, 2, 12), theme.colour("panel"))
            painter.restore()

    def bracket(self, left: float, right: float, line: int, words: str) -> None:
        """A thin span near the foot of the plot, named at its right end."""
        painter, y = self._painter, round(self._area.bottom() - 22 - line * 14)
        painter.save()
        painter.setClipRect(self._area)
        painter.setPen(theme.colour("text", 170))
        ends = [QLineF(x, y - 3, x, y + 3) for x in (left, right)]
        painter.drawLines([QLineF(left, y, right, y), *ends])
        painter.setFont(theme.font(10))
        width = painter.fontMetrics().horizontalAdvance(words) + 4
        box = QRectF(min(right + 3, self._area.right() - width), y - 6, width, 12)
        painter.fillRect(box, theme.colour("panel", 190))
        painter.drawText(box, Qt.AlignmentFlag.AlignCenter, words)
        painter.restore()

    def label(self, x: float, line: int, words: str, tone: str, leftwards: bool) -> None:
        """Beside `x`, inside the plot, on the first line from `line` down that is free."""
        if not self._shows(x):
            return
        painter, area = self._painter, self._area
        painter.setFont(theme.font(12, bold=tone != "muted"))
        width = painter.fontMetrics().horizontalAdvance(words) + 4
        left = x - _MARGIN - width if leftwards else x + _MARGIN
        left = min(max(left, area.left()), area.right() - width)
        box = QRectF(left, area.top() + 3 + line * _LINE_HEIGHT, width, _LINE_HEIGHT - 1)
        while any(box.intersects(other) for other in self._labels):
            box.translate(0, _LINE_HEIGHT)
        self._labels.append(box.adjusted(-4, 0, 4, 0))
        painter.fillRect(box, theme.colour("panel", 235))
        painter.setPen(theme.colour(tone))
        painter.drawText(box, Qt.AlignmentFlag.AlignCenter, words)

    def corner(self, words: str) -> None:
        """A caption at the bottom right."""
        self._painter.setFont(theme.font(11))
        self._painter.setPen(theme.colour("muted"))
        flags = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignBottom
        self._painter.drawText(self._area.adjusted(0, 0, -4, -3), flags, words)

    def name(self, dot: QPointF, words: str) -> None:
        """Above a dot, or else on the first line beneath it that is free."""
        if not self._shows(dot.x()):
            return
        painter, area = self._painter, self._area
        painter.setFont(theme.font(11))
        width = painter.fontMetrics().horizontalAdvance(words) + 4
        left = min(max(dot.x() - width / 2, area.left()), area.right() - width)
        box = QRectF(left, dot.y() - 21, width, 14)
        while any(box.intersects(other) for other in self._labels):
            box.moveTop(max(box.bottom(), dot.y() + 7))
        self._labels.append(box)
        painter.setPen(theme.colour("text"))
        painter.drawText(box, Qt.AlignmentFlag.AlignCenter, words)

    def _shows(self, x: float) -> bool:
        return self._area.left() - 1 <= x <= self._area.right() + 1

    def _upright(self, x: float) -> QLineF:
        return QLineF(x, self._area.top(), x, self._area.bottom())
