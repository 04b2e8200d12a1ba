"""TFLite Micro's arena over time: the bytes that are in use while each operator runs."""

from collections.abc import Sequence

import numpy as np
import pyqtgraph as pg

from quantlens._util import text
from quantlens_gui.plots.base import Plot, bars
from quantlens_gui.widgets import theme


class ArenaPlot(Plot):
    def __init__(self) -> None:
        super().__init__("The arena over time")
        self._count = 0
        self._lasting, self._live, self._marked = bars(), bars(), bars()
        self._limit = pg.InfiniteLine(angle=0)
        for item in self._lasting, self._live, self._marked, self._limit:
            self.addItem(item)
        self.getAxis("bottom").setStyle(showValues=False)
        self.getAxis("left").tickStrings = lambda sizes, *_: list(map(text.byte_size, sizes))
        self.getAxis("left").setWidth(56)

    def show_arena(self, live: Sequence[int], lasting: int, whole: int, marked: int | None) -> None:
        """`marked` is the position of the selected operator."""
        steps, heights = np.arange(len(live)), np.array(live, float)
        width = 0.86 if len(live) < 100 else 1.0
        self._lasting.setOpts(x=steps, height=lasting, width=width, brush=theme.colour("bars"))
        for item, shown, tone in (
            (self._live, heights, "accent_bars"),
            (self._marked, heights * (steps == marked), "accent"),
        ):
            item.setOpts(x=steps, y0=lasting, height=shown, width=width, brush=theme.colour(tone))
        self._limit.setPen(theme.colour("amber_bars"))
        self._limit.setValue(whole)
        self.box.setYRange(0, whole * 1.08, padding=0)
        if self._count != len(live):
            self._count = len(live)
            self.fit()

    def fit(self) -> None:
        self.box.setXRange(-0.6, self._count - 0.4, padding=0.01)
