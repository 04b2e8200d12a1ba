"""The panels of a drawing, in one row or two."""

from PySide6.QtCore import QPointF, QRectF, QSizeF, Qt
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from quantlens.metrics.drawing import Drawing, Panel, Picture
from quantlens_gui.outputs.painting import paint_panel
from quantlens_gui.widgets import theme
from quantlens_gui.widgets.basic import GAP

_TITLE, _LEAST_HEIGHT = 18, 110
_LEAST_PLATE_HEIGHT, _MOST_PLATE_HEIGHT = 125, 280  # Of a panel that is no picture.
_PAIR_SHARE = 0.66  # Of the height, for float and quantized, where the others have a second row.
_WORTH_A_ROW = 1.1  # How much wider a second row must make them.
_STALE_OPACITY = 0.4


class DrawingCanvas(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.drawing: Drawing | None = None
        self.empty_text = ""
        self.is_stale = False
        self.setAccessibleName("Float and quantized outputs")
        self.setMinimumHeight(_LEAST_HEIGHT)

    def areas(self) -> dict[str, QRectF]:
        """Of each panel, by its title. Float and quantized always lie side by side."""
        if self.drawing is None:
            return {}
        panels = list(self.drawing.panels.items())
        height = self.height() - _TITLE
        in_one_row = self._row(panels, 0, height)
        pair = self._row(panels[:2], 0, (height - _TITLE - GAP) * _PAIR_SHARE)
        first = panels[0][0]
        if isinstance(self.drawing.reference, Picture):
            is_worth_a_row = pair[first].width() >= _WORTH_A_ROW * in_one_row[first].width()
        else:  # Text and curves gain from width, as long as they have their lines.
            is_worth_a_row = pair[first].height() >= _LEAST_PLATE_HEIGHT
        if len(panels) == 2 or not is_worth_a_row:
            return in_one_row
        top = pair[first].bottom() + GAP
        return pair | self._row(panels[2:], top, self.height() - top - _TITLE)

    def _row(self, panels: list[tuple[str, Panel]], top: float, height: float) -> dict[str, QRectF]:
        pitch = (self.width() + GAP) / max(len(panels), 2)
        areas, left = {}, 0.0
        for title, panel in panels:
            size = QSizeF(pitch - GAP, min(height, _MOST_PLATE_HEIGHT))
            if isinstance(panel, Picture):
                width = min(pitch - GAP, height * panel.aspect)
                size = QSizeF(width, width / panel.aspect)
            areas[title] = QRectF(QPointF(left, top + _TITLE), size)
            left += size.width() + GAP
        return areas

    def paintEvent(self, event: QPaintEvent) -> None:
        painter = QPainter(self)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        if self.drawing is None:
            painter.setPen(theme.colour("muted"))
            flags = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
            painter.drawText(self.rect(), flags, self.empty_text)
            return
        painter.setOpacity(_STALE_OPACITY if self.is_stale else 1)
        for title, area in self.areas().items():
            painter.setFont(theme.font(11, bold=True))
            painter.setPen(theme.colour("muted"))
            painter.drawText(QRectF(area.left(), area.top() - _TITLE, 200, _TITLE), title)
            paint_panel(painter, area, self.drawing.panels[title])
