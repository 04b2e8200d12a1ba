"""Edits a tensor's range by typing, dragging or percentile, and shows the resulting scale."""

from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QBoxLayout, QWidget

from quantlens._util import text
from quantlens.calibrate import TensorStats
from quantlens.explain import hand_tuning
from quantlens.graph import Params
from quantlens.graph.ranges import Range
from quantlens.plan import Status
from quantlens.recipe import HandRange, Recipe
from quantlens.recipe.kinds import parse_number
from quantlens.workspace import Snapshot
from quantlens_gui.plots.histogram import Histogram
from quantlens_gui.state.badge import kept_range
from quantlens_gui.state.document import Document
from quantlens_gui.widgets import markup
from quantlens_gui.widgets.basic import STRETCH, Text, column, frame, icon_button, row
from quantlens_gui.widgets.fields import Field, Picker

_PERCENTILES = (99.999, 99.99, 99.9, 99.5, 99.0, 98.0, 95.0)
_NUDGE = 0.01  # Of the range.
_AUTOMATIC = HandRange(None, None)


class RangeEditor(QWidget):
    def __init__(self, document: Document, histogram: Histogram) -> None:
        super().__init__()
        self._document, self._histogram = document, histogram
        self._id = ""
        self._stats: TensorStats | None = None
        self._kept: Range | None = None
        self.movable = False
        self.bounds = [Field(partial(self._parse, side), _bound_text) for side in (0, 1)]
        self._titles = [Text("", "caption") for _ in self.bounds]
        self.percentile = Picker(_PERCENTILES, lambda share: f"{share:g}")
        self.percentile.setPlaceholderText("–")
        self.percentile.setToolTip(
            markup.tooltip("Clip what lies beyond this percentile, at each end.")
        )
        self.percentile.setFixedWidth(self.fontMetrics().horizontalAdvance("99.999") + 28)
        self.reset = icon_button("restore", "Reset to the automatic range", self._reset)
        self.scale, self.zero_point, self.clipped = Text(), Text(), Text()
        self.error_text = Text("", "problem", wrap=True)
        self.error_text.hide()
        for side, field in enumerate(self.bounds):
            field.setFixedWidth(field.fontMetrics().horizontalAdvance("−0.00000") + 18)
            field.setAccessibleName(("Min", "Max")[side])
            field.edited.connect(partial(self._set_bound, side))
            field.nudged.connect(partial(self._nudge, side))
            field.error_changed.connect(self._show_error)
        self.percentile.edited.connect(self._keep_share)
        histogram.dragged.connect(self._drag)
        histogram.released.connect(self._set_bound)

        self._controls = frame(
            row(
                *(column(*pair, gap=2) for pair in zip(self._titles, self.bounds, strict=True)),
                column(Text("Percentile", "caption"), self.percentile, gap=2),
                column(STRETCH, self.reset, 1, gap=0),
                gap=4,
            )
        )
        self._figures = frame(
            row(
                _figure("Scale", self.scale, "The real value of one integer step."),
                _figure("Zero point", self.zero_point, "The integer that stands for 0."),
                _figure("Clipped", self.clipped, "Values outside the range, which saturate."),
                gap=10,
            )
        )
        self._line = row(self._controls, STRETCH, self._figures, gap=4)
        self.setLayout(column(self._line, self.error_text))
        self.setMinimumWidth(1)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._wrap()

    def _wrap(self) -> None:
        """The figures go under the controls where there is no room beside them."""
        parts = [part for part in (self._controls, self._figures) if not part.isHidden()]
        fits = sum(part.sizeHint().width() for part in parts) + 4 <= self.width()
        ways = QBoxLayout.Direction
        self._line.setDirection(ways.LeftToRight if fits else ways.TopToBottom)
        self._line.setAlignment(self._controls, Qt.AlignmentFlag.AlignLeft)

    def show_subject(self, id: str, stats: TensorStats | None) -> None:
        snapshot = self._document.view.snapshot
        decision = snapshot.decision(id)
        if id != self._id:
            self._show_error("")
            for field in self.bounds:
                field.revert()
        self._id, self._stats, self._kept = id, stats, kept_range(decision)
        lock = hand_tuning.range_lock(snapshot, id)
        quantized = decision.status is Status.QUANTIZED
        skipped_constant = snapshot.tensors[id].data and not quantized
        settable = not (lock or skipped_constant or self._document.is_plan_pending)
        self.movable = settable and self._kept is not None
        hand, params = self._hand(snapshot), decision.encoding.params
        for side, (title, field) in enumerate(zip(self._titles, self.bounds, strict=True)):
            note = "" if hand[side] is None else " · hand"
            title.setText(("Min", "Max")[side] + (" · locked" if lock else note))
            field.setEnabled(settable)
            field.setToolTip(markup.tooltip(lock or "A number, or auto. Up and Down nudge it."))
        self.percentile.setEnabled(settable and stats is not None)
        shares = _PERCENTILES if stats and hand != _AUTOMATIC else ()
        self.percentile.show_value(next((s for s in shares if [*self._share(s)] == [*hand]), None))
        self.reset.setEnabled(hand != _AUTOMATIC)
        self._controls.setVisible(settable or (quantized and self._kept is not None))
        self._figures.setVisible(params is not None)
        self.setVisible(settable or params is not None)
        if not self._histogram.is_dragging:
            for side, field in enumerate(self.bounds):
                field.show_value(self._kept[side] if self._kept else hand[side])
            if params:
                self._show_figures(params, self._kept)
            self._wrap()

    def _show_figures(self, params: Params, kept: Range | None) -> None:
        stats = self._stats
        scale = text.number(params.largest_scale)
        self.scale.setText(f"≤ {scale}" if params.scale.size > 1 else scale)
        self.scale.setToolTip(markup.tooltip(params.describe()))
        self.zero_point.setText(str(params.zero_point.flat[0]).replace("-", "−"))
        self.clipped.setText(f"{stats.count_outside(kept):,}" if stats and kept else "–")
        self.clipped.setToolTip(f"Of {stats.count:,} values." if stats else "")

    def cancel_drag(self) -> bool:
        if held := self._histogram.cancel_drag():
            self._document.preview(None)
        return held

    def _parse(self, side: int, typed: str) -> float | None:
        if typed.strip().lower() in ("", "auto"):
            return None
        value = parse_number(typed)
        if not self._is_beyond_the_other(side, value):
            raise ValueError("a max above the min" if side else "a min below the max")
        return value

    def _with_bound(self, side: int, value: float | None) -> Recipe:
        hand = self._hand(self._document.editable)
        return self._with_range(*((hand.low, value) if side else (value, hand.high)))

    def _with_range(self, low: float | None, high: float | None) -> Recipe:
        if low is None and high is None:
            return hand_tuning.without_range(self._document.editable, self._id)
        return hand_tuning.with_range(self._document.editable, self._id, low, high)

    def _hand(self, snapshot: Snapshot) -> HandRange:
        ruled = hand_tuning.hand_range(snapshot, self._id)
        return ruled[0] if ruled else _AUTOMATIC

    def _drag(self, side: int, value: float) -> None:
        """The figures follow the mouse at once, and the plan follows as fast as it can."""
        if (kept := self._histogram.picture.kept) is not None:
            self.bounds[side].show_value(value)
            self._show_figures(
                hand_tuning.preview(self._document.view.snapshot, self._id, kept), kept
            )
        self._document.preview(self._with_bound(side, value))

    def _set_bound(self, side: int, value: float | None) -> None:
        self._document.edit(self._with_bound(side, value))

    def _nudge(self, side: int, direction: int) -> None:
        if self._kept:
            now = self._hand(self._document.editable)[side]
            now = self._kept[side] if now is None else now
            value = now + direction * _NUDGE * self._kept.span
            if self._is_beyond_the_other(side, value):
                self._set_bound(side, float(f"{value:.4g}"))

    def _is_beyond_the_other(self, side: int, value: float) -> bool:
        bounds = self._kept or self._hand(self._document.editable)
        other = bounds.low if side else bounds.high
        return other is None or (value > other if side else value < other)

    def _share(self, percentile: float) -> Range:
        assert self._stats
        low, high = hand_tuning.percentile_range(self._stats, percentile)
        return Range(float(f"{low:.5g}"), float(f"{high:.5g}"))

    def _keep_share(self, percentile: float) -> None:
        low, high = self._share(percentile)
        if low < high:
            self._document.edit(self._with_range(low, high))
        else:
            self._show_error("Nothing but one value lies within that percentile.")

    def _reset(self) -> None:
        self._document.edit(self._with_range(None, None))

    def _show_error(self, error_text: str) -> None:
        self.error_text.setText(error_text)
        self.error_text.setVisible(bool(error_text))


def _bound_text(value: float | None) -> str:
    return "" if value is None else text.number(value)


def _figure(title: str, value: Text, tip: str) -> QWidget:
    value.setMinimumHeight(28)
    figure = frame(column(Text(title, "caption"), value, gap=2))
    figure.setToolTip(markup.tooltip(tip))
    return figure
