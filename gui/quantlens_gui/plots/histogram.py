"""The large histogram, with the range drawn over it and handles that move its bounds."""

import math
from typing import NamedTuple

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QMouseEvent, QPainter

from quantlens._util import text
from quantlens.calibrate import TensorStats
from quantlens.calibrate.sensitivity import Sensitivity
from quantlens.graph import Encoding
from quantlens.graph.ranges import LIMITS, Range, union
from quantlens_gui.plots.base import Plot, bars
from quantlens_gui.plots.overlay import Overlay
from quantlens_gui.widgets import theme

_GRIP_PIXELS, _ROOM_FOR_LABELS = 9, 190
_MIN_GRID_PIXELS = 4
_MAX_BARS, _MAX_SPACED_BARS = 200, 72
_LOG_FLOOR = 0.3  # So that a single value still has a bar.


class Picture(NamedTuple):
    subject: str  # The zoom is kept while this stays the same.
    stats: TensorStats | None
    kept: Range | None  # Values outside it are clipped.
    encoding: Encoding
    movable: bool
    empty_text: str  # Shown where there are no values.
    choices: tuple[tuple[str, Range], ...] = ()  # What each range method would take.
    sensitivity: Sensitivity | None = None  # Where the values that matter to the task lie.


class Histogram(Plot):
    dragged = Signal(int, float)  # 0 for the low bound or 1 for the high one, and its value.
    released = Signal(int, float)

    def __init__(self) -> None:
        super().__init__("Histogram")
        self.picture = Picture("", None, None, Encoding(""), False, "")
        self._log = self._grid = False
        self._held: int | None = None
        self._moved = False
        self._inside, self._outside = bars(), bars()
        self.addItem(self._inside)
        self.addItem(self._outside)
        self._mattering = pg.PlotCurveItem()
        self.addItem(self._mattering)
        self.setViewportUpdateMode(self.ViewportUpdateMode.FullViewportUpdate)
        self.box.sigXRangeChanged.connect(self._draw_bars)

    def show_picture(self, picture: Picture, log: bool, grid: bool) -> None:
        old, self._log, self._grid = self.picture, log, grid
        if self._held is not None and picture.subject == old.subject:
            picture = picture._replace(kept=old.kept)  # The drag is ahead of the plan.
        self.picture = picture
        low, high = self.box.viewRange()[0]
        out_of_view = picture.kept != old.kept and any(
            not low <= bound <= high for bound in picture.kept or ()
        )
        if picture.subject != old.subject or picture.stats is not old.stats or out_of_view:
            self.fit()
        self._draw_bars()

    def fit(self) -> None:
        stats, kept = self.picture.stats, self.picture.kept
        ranges = [each for each in (stats.finite_range if stats else None, kept) if each]
        low, high = union(ranges or [Range(0, 1)])
        margin = (high - low) * 0.04 or abs(low) / 2 or 0.5
        self.box.setXRange(low - margin, high + margin, padding=0)

    @property
    def is_dragging(self) -> bool:
        return self._held is not None

    def cancel_drag(self) -> bool:
        """End a drag without its result. False if there was none."""
        held, self._held = self._held, None
        return held is not None

    def pixel_of(self, value: float) -> float:
        return float(self.box.mapViewToScene(QPointF(value, 0)).x())

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._held = self._handle_at(event) if event.button() == Qt.MouseButton.LeftButton else None
        self._moved = False
        if self._held is None:
            super().mousePressEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._held is None or self.picture.kept is None:
            over = self._handle_at(event) is not None
            shape = Qt.CursorShape.SizeHorCursor if over else Qt.CursorShape.ArrowCursor
            self.viewport().setCursor(shape)
            super().mouseMoveEvent(event)
            return
        low, high = self.picture.kept
        pixel = self.box.viewPixelSize()[0]
        value = self.box.mapSceneToView(event.position()).x()
        # Zero has to stay in the range, and the bounds apart.
        value = max(value, low + pixel, 0) if self._held else min(value, high - pixel, 0)
        value = round(value, -math.floor(math.log10(pixel)))  # To a pixel's precision.
        kept = Range(low, value) if self._held else Range(value, high)
        if kept.low < kept.high:
            self.picture, self._moved = self.picture._replace(kept=kept), True
            self._draw_bars()
            self.dragged.emit(self._held, value)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        held, self._held = self._held, None
        if held is None:
            super().mouseReleaseEvent(event)
        elif self._moved and self.picture.kept:
            self.released.emit(held, self.picture.kept[held])

    def _handle_at(self, event: QMouseEvent) -> int | None:
        if not self.picture.movable or not self.picture.kept:
            return None
        gaps = [abs(self.pixel_of(bound) - event.position().x()) for bound in self.picture.kept]
        return int(gaps[1] <= gaps[0]) if min(gaps) <= _GRIP_PIXELS else None

    def _draw_bars(self) -> None:
        stats, kept = self.picture.stats, self.picture.kept
        self._label_levels()
        self.getAxis("bottom").setStyle(showValues=bool(stats or kept))
        self.viewport().update()
        for item in self._inside, self._outside:
            item.setVisible(stats is not None)
        self._mattering.hide()
        if stats is None:
            self.getAxis("left").setTicks([[]])
            return
        view, seen = Range(*self.box.viewRange()[0]), stats.finite_range
        span = Range(max(view.low, seen.low), min(view.high, seen.high))
        span = span if span.low < span.high else view
        share = (span.high - span.low) / (view.high - view.low)
        wanted = min(1.6 * math.sqrt(stats.count), _MAX_BARS * share)
        count = round(max(wanted, 16 * share, 1)) if seen.low < seen.high else 41
        edges, counts = stats.binned(count, span)
        heights = self._set_heights(np.diff(np.cumsum(counts).round(), prepend=0))  # Whole values.
        middles = (edges[:-1] + edges[1:]) / 2
        outside = (middles < kept.low) | (middles > kept.high) if kept else np.zeros(count, bool)
        width = (edges[1] - edges[0]) * (0.88 if count / share <= _MAX_SPACED_BARS else 1.05)
        tone = "accent_bars" if self.picture.encoding.params else "bars"
        for item, mask, fill in (
            (self._inside, ~outside, tone),
            (self._outside, outside, "amber_bars"),
        ):
            item.setOpts(x=middles, height=heights * mask, width=width, brush=theme.colour(fill))
        if sensitivity := self.picture.sensitivity:
            # As many values as there are, shared out by their weight, so that one axis serves both.
            weighed = sensitivity.shares_between(edges) * stats.count
            outline = np.minimum(self._scaled(weighed), heights.max() * 1.1)
            pen, brush = pg.mkPen(theme.colour("matters")), theme.colour("matters", 60)
            self._mattering.setData(
                edges, outline, stepMode="center", fillLevel=0, brush=brush, pen=pen
            )
            self._mattering.setVisible(bool(sensitivity.weights.any()))

    def _scaled(self, counts: np.ndarray) -> np.ndarray:
        if not self._log:
            return counts
        return np.asarray(np.log10(np.maximum(counts, 1)) + _LOG_FLOOR * np.clip(counts, 0, 1))

    def _set_heights(self, counts: np.ndarray) -> np.ndarray:
        """The bars' heights, with an axis to match and room for the labels above them."""
        peak = max(float(counts.max()), 1.0)
        decades = math.floor(math.log10(peak))
        heights = self._scaled(counts)
        if self._log:
            powers = range(0, decades + 1, 1 + decades // 4)
            ticks = [(power + _LOG_FLOOR, _count_text(10**power)) for power in powers]
        else:
            steps = (each * 10**decades for each in (0.5, 1, 2, 5))
            step = next(each for each in steps if peak < 3.5 * each)
            ticks = [(at, _count_text(at)) for at in np.arange(0, peak * 1.15, max(step, 1))]
        self.getAxis("left").setTicks([ticks])
        self.box.setYRange(0, max(float(heights.max()), _LOG_FLOOR) * 1.22, padding=0)
        return heights

    def _levels(self) -> tuple[float, int, int, int] | None:
        """The scale, zero point and ends of the integers, where the whole tensor shares them."""
        dtype, params = self.picture.encoding
        if params is None or params.scale.size != 1 or dtype not in LIMITS or "32" in dtype:
            return None
        return params.largest_scale, int(params.zero_point.flat[0]), *LIMITS[dtype]

    def _label_levels(self) -> None:
        levels = self._levels()
        self.getPlotItem().showAxis("top", levels is not None)
        if levels:
            scale, zero_point, lowest, highest = levels
            marks = [*range(lowest, highest, (highest - lowest + 1) // 4), highest]
            wide = self.pixel_of(scale * (highest - lowest)) - self.pixel_of(0)
            marks = marks if wide > 170 else marks[::4] if wide > 45 else marks[-1:]
            ticks = [((mark - zero_point) * scale, str(mark).replace("-", "−")) for mark in marks]
            self.getAxis("top").setTicks([ticks])

    def drawForeground(self, painter: QPainter, exposed: QRectF) -> None:
        area = self.box.sceneBoundingRect()
        stats, kept = self.picture.stats, self.picture.kept
        overlay = Overlay(painter, area)
        if stats is None:
            overlay.say(self.picture.empty_text)
        if self._grid and (levels := self._levels()):
            scale, zero_point, lowest, highest = levels
            if self.pixel_of(scale) - self.pixel_of(0) >= _MIN_GRID_PIXELS:
                first, last = (round(edge / scale) for edge in self.box.viewRange()[0])
                steps = range(max(first, lowest - zero_point), min(last, highest - zero_point) + 1)
                overlay.grid([self.pixel_of(step * scale) for step in steps])
            else:
                overlay.label(area.right(), 1, "Zoom in to see the grid", "muted", leftwards=True)
        if kept:
            overlay.shade(*map(self.pixel_of, kept))
        if marked := kept or (stats.finite_range if stats else None):
            self._mark_bounds(overlay, marked)
        for line, (name, choice) in enumerate(self.picture.choices):
            overlay.bracket(self.pixel_of(choice.low), self.pixel_of(choice.high), line, name)
        if kept and stats:
            self._mark_clipping(overlay, stats, kept)
        if self._mattering.isVisible():
            overlay.label(area.right() - 20, 1, "■ what matters", "matters", leftwards=True)

    def _mark_bounds(self, overlay: Overlay, bounds: Range) -> None:
        left, right = map(self.pixel_of, bounds)
        for x in left, right:
            overlay.bound(x, solid=self.picture.kept is not None, grip=self.picture.movable)
        inside = right - left > _ROOM_FOR_LABELS
        overlay.label(left, 0, f"min {text.number(bounds.low)}", "text", leftwards=not inside)
        overlay.label(right, 0, f"max {text.number(bounds.high)}", "text", leftwards=inside)

    def _mark_clipping(self, overlay: Overlay, stats: TensorStats, kept: Range) -> None:
        tails = Range(kept.low, math.inf), Range(-math.inf, kept.high)
        for side, seen in enumerate(stats.finite_range):
            x, bound = self.pixel_of(seen), self.pixel_of(kept[side])
            if abs(x - bound) > 2:
                overlay.bound(x, solid=False, grip=False)
                overlay.label(x, 0, f"seen {text.number(seen)}", "muted", bool(side))
            if clipped := stats.count_outside(tails[side]):
                share = f"{text.number(100 * clipped / stats.count, 2)}% clipped"
                overlay.label(bound + (6 if side else -6), 2, share, "amber", not side)


def _count_text(count: float) -> str:
    for unit, size in ("G", 1e9), ("M", 1e6), ("k", 1e3):
        if count >= size:
            return f"{count / size:g}{unit}"
    return f"{count:g}"
