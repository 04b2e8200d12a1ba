"""The look that all plots share."""

from typing import Any

import pyqtgraph as pg
from PySide6.QtCore import QEvent, QSize, Qt, Signal
from PySide6.QtGui import QShowEvent, QWheelEvent

from quantlens_gui.widgets import theme

AXIS_PIXELS = 11


class Axis(pg.AxisItem):  # type: ignore[misc]
    def tickStrings(self, values: list[float], scale: float, spacing: float) -> list[str]:
        return [f"{value + 0.0:.5g}".replace("-", "−") for value in values]


class Plot(pg.PlotWidget):  # type: ignore[misc]
    """The wheel zooms and a drag pans, along x alone; a double click shows everything."""

    picked = Signal(object)  # A click, as a point in the plot's units.

    def __init__(self, name: str) -> None:
        axes = {side: Axis(side, maxTickLength=3) for side in ("left", "bottom", "top")}
        super().__init__(axisItems=axes, enableMenu=False)
        self.box = self.getPlotItem().getViewBox()
        self.box.setMouseEnabled(x=True, y=False)
        self.box.disableAutoRange()
        self.getPlotItem().hideButtons()
        self.getPlotItem().hideAxis("top")
        self.getPlotItem().layout.setContentsMargins(0, 6, 8, 0)
        self.setAccessibleName(name)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setMinimumHeight(150)
        for axis in axes.values():
            axis.setStyle(tickFont=theme.font(AXIS_PIXELS), maxTickLevel=0)
            axis.enableAutoSIPrefix(False)
        axes["left"].setWidth(42)
        axes["left"].setGrid(255)
        axes["left"].setZValue(-1000)
        axes["left"].setStyle(tickAlpha=255, hideOverlappingLabels=False)
        axes["top"].setStyle(hideOverlappingLabels=False)
        self.scene().sigMouseClicked.connect(self._pick)

    def sizeHint(self) -> QSize:
        return QSize(300, self.minimumHeight())

    def changeEvent(self, event: QEvent) -> None:
        super().changeEvent(event)
        if event.type() == QEvent.Type.StyleChange and self.isVisible():
            self._restyle()

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self._restyle()

    def _restyle(self) -> None:
        self.setBackground(theme.colour("panel"))
        for side in "left", "bottom", "top":
            axis = self.getAxis(side)
            axis.setPen(theme.colour("panel" if side == "left" else "line"))
            axis.setTickPen(theme.colour("line"))
            axis.setTextPen(theme.colour("accent" if side == "top" else "muted"))

    def fit(self) -> None:
        raise NotImplementedError

    def zoom_by(self, factor: float) -> None:
        self.box.scaleBy(x=1 / factor)

    def _pick(self, click: Any) -> None:
        self.picked.emit(self.box.mapSceneToView(click.scenePos()))

    def mouseDoubleClickEvent(self, event: Any) -> None:
        self.fit()

    def wheelEvent(self, event: QWheelEvent) -> None:
        super().wheelEvent(event)
        event.accept()  # Or the panel around it would scroll as well.


def bars() -> Any:
    """With no outline, which would double the cost of drawing them."""
    return pg.BarGraphItem(x=[0], height=[0], width=0, pen=pg.mkPen(None))
