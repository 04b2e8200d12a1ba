"""The panels of a drawing, in the grid that shows them largest."""

import math

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from quantlens.metrics.drawing import Curves, Drawing, Panel, Picture
from quantlens_gui.outputs.painting import paint_panel
from quantlens_gui.widgets import theme
from quantlens_gui.widgets.basic import GAP

_TITLE, _LEAST_HEIGHT = 18, 110
_CURVES_ASPECT, _TEXT_ASPECT = 2.5, 1.4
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
        """Of each panel, by its title."""
        panels = self.drawing.panels if self.drawing else {}
        if not self.drawing:
            return {}
        aspect = _aspect(self.drawing.reference)

        def cell(columns: int) -> tuple[float, float]:
            rows = math.ceil(len(panels) / columns)
            return (self.width() + GAP) / columns - GAP, (self.height() + GAP) / rows - GAP - _TITLE

        def shown_width(columns: int) -> float:
            width, height = cell(columns)
            return min(width, height * aspect)

        columns = max(2, len(panels), key=shown_width)  # Float and quantized stay side by side.
        width, height = cell(columns)
        if all(isinstance(each, Picture) for each in panels.values()):
            width = shown_width(columns)
        height = min(height, width / min(map(_aspect, panels.values())) * 1.3)
        if isinstance(self.drawing.reference, Picture):
            height = min(height, width / aspect)
        margin = (self.width() + GAP - columns * (width + GAP)) / 2
        areas = {}
        for at, (title, panel) in enumerate(panels.items()):
            row, column = divmod(at, columns)
            top = row * (height + GAP + _TITLE) + _TITLE
            areas[title] = area = QRectF(margin + column * (width + GAP), top, width, height)
            if isinstance(panel, Picture):
                area.setWidth(min(width, height * panel.aspect))
                area.setHeight(area.width() / panel.aspect)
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


def _aspect(panel: Panel) -> float:
    if isinstance(panel, Picture):
        return panel.aspect
    return _CURVES_ASPECT if isinstance(panel, Curves) else _TEXT_ASPECT
