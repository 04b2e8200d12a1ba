"""The small histogram in a row of the operator list."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from PySide6.QtCore import QRect, QRectF
from PySide6.QtGui import QPainter

from quantlens.calibrate import TensorStats
from quantlens.graph.ranges import Range
from quantlens_gui.widgets import theme

_MAX_BARS, _HEIGHT = 32, 15


@dataclass(frozen=True)
class Sparkline:
    """A value, so that a table can tell whether it has changed."""

    stats: TensorStats
    kept: Range | None
    log: bool
    tone: str

    def __call__(self, painter: QPainter, cell: QRect) -> None:
        bars, kept, rect = _bars(self.stats, self.log), self.kept, cell.adjusted(-3, 0, 3, 0)
        left, width = rect.left(), rect.width() / len(bars)
        bottom = rect.center().y() + _HEIGHT // 2 + 1
        inside, outside = theme.colour(self.tone), theme.colour("amber_bars")
        for at, (middle, height) in enumerate(bars):
            if height:
                clipped = kept is not None and not kept.low <= middle <= kept.high
                bar = QRectF(left + at * width, bottom - height, width, height)
                painter.fillRect(bar, outside if clipped else inside)


@lru_cache(maxsize=512)
def _bars(stats: TensorStats, log: bool) -> list[tuple[float, int]]:
    """The middle value and the height of each."""
    edges, counts = stats.binned(min(_MAX_BARS, max(8, stats.count // 8)))
    counts = np.log1p(counts) if log else counts
    heights = np.ceil(counts / max(counts.max(), 1e-9) * _HEIGHT - 1e-3).astype(int)
    middles = np.clip((edges[:-1] + edges[1:]) / 2, *stats.finite_range)
    return list(zip(middles.tolist(), heights.tolist(), strict=True))
