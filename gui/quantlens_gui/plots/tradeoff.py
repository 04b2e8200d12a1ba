"""Size against error: one dot for each recipe that tuning tried."""

from collections.abc import Sequence

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPointF

from quantlens._util import text
from quantlens.search import Point
from quantlens_gui.plots.base import Plot
from quantlens_gui.widgets import theme

_CEILING = 80.0  # An exact result is drawn here, in dB.
_REACH_PIXELS = 14


class TradeoffPlot(Plot):
    def __init__(self) -> None:
        super().__init__("Size against error")
        self.places = np.zeros((0, 2))
        self._dots = pg.ScatterPlotItem(pen=None)
        self.addItem(self._dots)
        self.getAxis("bottom").tickStrings = lambda sizes, *_: list(map(text.byte_size, sizes))
        self.getAxis("left").tickStrings = lambda errors, *_: [f"{each:g} dB" for each in errors]
        self.getAxis("left").setWidth(52)

    def show_points(self, points: Sequence[Point], taken: Point | None) -> None:
        places = [(point.bytes, min(point.sqnr, _CEILING)) for point in points]
        self.places = np.array(places, float).reshape(-1, 2)
        self._dots.setData(
            pos=self.places,
            size=[14 if point is taken else 9 for point in points],
            brush=[pg.mkBrush(theme.colour("accent" if p is taken else "bars")) for p in points],
        )
        self.fit()

    def pixel_of(self, at: int) -> QPointF:
        return QPointF(self.box.mapViewToScene(QPointF(*self.places[at])))

    def nearest(self, point: QPointF) -> int | None:
        pixels = (self.places - (point.x(), point.y())) / self.box.viewPixelSize()
        gaps = np.hypot(*pixels.T)
        return int(gaps.argmin()) if gaps.size and gaps.min() <= _REACH_PIXELS else None

    def fit(self) -> None:
        if len(self.places):
            (left, bottom), (right, top) = self.places.min(0), self.places.max(0)
            self.box.setRange(
                xRange=(left * 0.98, right * 1.02), yRange=(bottom - 1, top + 1), padding=0.06
            )
