"""Each layer's own error, and the error that has built up, in running order."""

from collections.abc import Sequence

import numpy as np
import pyqtgraph as pg

from quantlens.metrics.layers.errors import LayerError
from quantlens_gui.plots.base import Plot
from quantlens_gui.widgets import theme

_CEILING = 80.0  # An exact layer is drawn here, in dB.


class LayerErrorPlot(Plot):
    def __init__(self) -> None:
        super().__init__("Error of each layer")
        self._count = 0
        self._marker = pg.InfiniteLine()
        self._total, self._own = pg.PlotCurveItem(antialias=True), pg.ScatterPlotItem(pen=None)
        for item in self._marker, self._total, self._own:
            self.addItem(item)
        self.getAxis("bottom").setStyle(showValues=False)

    def show_layers(self, layers: Sequence[LayerError], stale: bool) -> None:
        own, total = (
            np.clip(np.array([getattr(layer, name) for layer in layers], float), -20, _CEILING)
            for name in ("own", "total")
        )
        known = np.flatnonzero(~np.isnan(own))
        width = 2 if len(layers) < 500 else 1
        pen = pg.mkPen(theme.colour("bars" if stale else "accent"), width=width)
        self._total.setData(np.arange(len(layers)), total, pen=pen, connect="finite")
        brush = theme.colour("bars" if stale else "amber_bars")
        self._own.setData(known, own[known], brush=brush, size=8 if len(layers) < 100 else 4)
        self._marker.setPen(theme.colour("muted"))
        both = np.concatenate([own[known], total[~np.isnan(total)], [20]])
        self.box.setYRange(min(both.min(), 0), both.max() + 4, padding=0.02)
        if self._count != len(layers):
            self._count = len(layers)
            self.fit()

    def mark(self, at: int | None) -> None:
        self._marker.setVisible(at is not None)
        self._marker.setValue(at or 0)

    def fit(self) -> None:
        self.box.setXRange(-0.6, self._count - 0.4, padding=0.01)
