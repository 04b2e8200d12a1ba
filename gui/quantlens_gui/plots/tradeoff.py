"""Size against agreement: one dot for each recipe."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPointF, QRectF, Signal
from PySide6.QtGui import QPainter

from quantlens._util import text
from quantlens.search import Point
from quantlens_gui.plots.base import Plot
from quantlens_gui.plots.overlay import Overlay
from quantlens_gui.widgets import markup, theme

_REACH_PIXELS = 14
_LONGEST_LABEL = 24


class Dot(NamedTuple):
    key: str
    label: str
    point: Point
    is_present: bool
    is_selected: bool


class TradeoffPlot(Plot):
    chosen = Signal(str)  # A dot's key.

    def __init__(self) -> None:
        super().__init__("Size against agreement")
        self.dots: list[Dot] = []
        self._places = np.zeros((0, 2))
        self._scatter = pg.ScatterPlotItem()
        self.addItem(self._scatter)
        self.getAxis("bottom").tickStrings = lambda sizes, *_: list(map(text.byte_size, sizes))
        self.getAxis("left").tickStrings = lambda values, *_: [
            f"{each:g}" if each <= 100 else "" for each in values
        ]
        self.setViewportUpdateMode(self.ViewportUpdateMode.FullViewportUpdate)
        self.picked.connect(self._choose)

    def show_dots(self, dots: Sequence[Dot]) -> None:
        self.dots = [each for each in dots if each.point.agreement is not None]
        places = [(each.point.bytes, each.point.agreement) for each in self.dots]
        earlier, self._places = self._places, np.array(places, float).reshape(-1, 2)
        self._scatter.setData(
            pos=self._places,
            size=[13 if each.is_present else 10 if each.label else 8 for each in self.dots],
            brush=[pg.mkBrush(theme.colour(_tone(each))) for each in self.dots],
            pen=[pg.mkPen(theme.colour("text" if d.is_selected else "panel")) for d in self.dots],
        )
        for side in "left", "bottom":
            self.getAxis(side).setStyle(showValues=bool(self.dots))
        if not np.array_equal(earlier, self._places):
            self.fit()

    def pixel_of(self, at: int) -> QPointF:
        return QPointF(self.box.mapViewToScene(QPointF(*self._places[at])))

    def fit(self) -> None:
        if len(self._places):
            (left, bottom), (right, top) = self._places.min(0), self._places.max(0)
            margin = max((top - bottom) * 0.22, 0.5)
            self.box.setRange(
                xRange=(left * 0.96, right * 1.04),
                yRange=(bottom - margin, top + margin),
                padding=0.05,
            )

    def drawForeground(self, painter: QPainter, exposed: QRectF) -> None:
        area = self.box.sceneBoundingRect()
        overlay = Overlay(painter, area)
        if not self.dots:
            overlay.say("Each recipe gets a dot here, once it has been judged on the data.")
            return
        overlay.corner("Agreement against size")
        for at, dot in enumerate(self.dots):
            if dot.label:
                overlay.name(self.pixel_of(at), markup.shortened(dot.label, _LONGEST_LABEL))

    def _choose(self, point: QPointF) -> None:
        pixels = (self._places - (point.x(), point.y())) / self.box.viewPixelSize()
        gaps = np.hypot(*pixels.T)
        if gaps.size and gaps.min() <= _REACH_PIXELS:
            self.chosen.emit(self.dots[int(gaps.argmin())].key)


def _tone(dot: Dot) -> str:
    return "accent" if dot.is_present else "hybrid" if dot.label else "bars"
