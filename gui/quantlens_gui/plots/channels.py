"""The least and greatest value of each channel of a weight."""

import numpy as np

from quantlens.graph import Array
from quantlens_gui.plots.base import Plot, bars
from quantlens_gui.widgets import theme


class ChannelPlot(Plot):
    def __init__(self) -> None:
        super().__init__("Min and max of each channel")
        self._bars = bars()
        self._count = 0
        self.addItem(self._bars)
        self.getAxis("left").setWidth(52)

    def show_extremes(self, lows: Array, highs: Array) -> None:
        lows, highs = (np.nan_to_num(each, posinf=0, neginf=0) for each in (lows, highs))
        self._count = len(lows)
        self._bars.setOpts(
            x=np.arange(self._count),
            y0=lows,
            height=highs - lows,
            width=0.8 if self._count <= 128 else 1,
            brush=theme.colour("accent_bars"),
        )
        self.box.setYRange(min(lows.min(), 0), max(highs.max(), 0), padding=0.08)
        self.fit()

    def fit(self) -> None:
        self.box.setXRange(-1, self._count, padding=0)
