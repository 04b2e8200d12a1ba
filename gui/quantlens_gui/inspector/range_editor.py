"""A tensor's range by hand: typed, dragged or by percentile; and what follows from it."""

from functools import partial

from PySide6.QtWidgets import QWidget

from quantlens import text
from quantlens.numerics.ranges import Range
from quantlens.plan import Status
from quantlens.recipe import HandRange, Recipe
from quantlens.recipe.kinds import parse_number
from quantlens.stats import TensorStats
from quantlens_gui.kit import markup
from quantlens_gui.kit.fields import Field, Picker
from quantlens_gui.kit.widgets import STRETCH, Text, column, frame, icon_button, row
from quantlens_gui.plots.histogram import Histogram
from quantlens_gui.state import edits
from quantlens_gui.state.document import Document
from quantlens_gui.state.standing import kept_range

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
        self.percentile = Picker(_PERCENTILES, lambda share: f"{share:g}%")
        self.percentile.setPlaceholderText("all")
        self.percentile.setToolTip(markup.tooltip("Keep this share of the values; clip the rest."))
        self.reset = icon_button("restore", "Reset to the automatic range", self._reset)
        self.scale, self.zero_point, self.clipped = Text(), Text(), Text()
        self.complaint = Text("", "problem", wrap=True)
        self.complaint.hide()
        for side, field in enumerate(self.bounds):
            field.setFixedWidth(field.fontMetrics().horizontalAdvance("−0.000000") + 8)
            field.setAccessibleName(("Min", "Max")[side])
            field.edited.connect(partial(self._set_bound, side))
            field.nudged.connect(partial(self._nudge, side))
            field.complained.connect(self._complain)
        self.percentile.edited.connect(self._keep_share)
        histogram.dragged.connect(lambda *bound: document.preview(self._with_bound(*bound)))
        histogram.released.connect(self._set_bound)

        self._controls = frame(
            row(
                *(column(*pair, gap=2) for pair in zip(self._titles, self.bounds, strict=True)),
                column(Text("Keep", "caption"), self.percentile, gap=2),
                column(STRETCH, self.reset, 1, gap=0),
                gap=5,
            )
        )
        self._figures = frame(
            row(
                _figure("Scale", self.scale, "The real value of one integer step."),
                _figure("Zero point", self.zero_point, "The integer that stands for 0."),
                _figure("Clipped", self.clipped, "Values outside the range, which saturate."),
                gap=12,
            )
        )
        self.setLayout(column(row(self._controls, STRETCH, self._figures, gap=4), self.complaint))

    def show_subject(self, id: str, stats: TensorStats | None) -> None:
        snapshot = self._document.view.snapshot
        decision = snapshot.decision(id)
        if id != self._id:
            for field in self.bounds:
                field.revert()
        self._id, self._stats, self._kept = id, stats, kept_range(decision)
        settable = edits.can_set_range(snapshot, id) and not self._document.awaits_ranges
        self.movable = settable and self._kept is not None
        hand = edits.hand_range(snapshot, id) or _AUTOMATIC
        for side, (title, field) in enumerate(zip(self._titles, self.bounds, strict=True)):
            title.setText(("Min", "Max")[side] + " · hand" * (hand[side] is not None))
            field.show_value(self._kept[side] if self._kept else hand[side])
            field.setEnabled(settable)
            locked = "" if settable else decision.reasons[0].message(self._document.view.label)
            field.setToolTip(markup.tooltip(locked or "A number, or auto. Up and Down nudge it."))
        self.percentile.setEnabled(settable and stats is not None)
        shares = _PERCENTILES if stats and hand != _AUTOMATIC else ()
        self.percentile.show_value(next((s for s in shares if self._share(s) == hand), None))
        self.reset.setEnabled(hand != _AUTOMATIC)
        quantized = decision.status is Status.QUANTIZED
        self._controls.setVisible(settable or (quantized and self._kept is not None))

        params = decision.encoding.params
        self._figures.setVisible(params is not None)
        self.setVisible(settable or params is not None)
        if params:
            self.scale.setText("≤ " * (params.scale.size > 1) + text.number(params.largest_scale))
            self.scale.setToolTip(markup.tooltip(params.describe()))
            self.zero_point.setText(str(params.zero_point.flat[0]).replace("-", "−"))
            clipped = stats.count_outside(self._kept) if stats and self._kept else None
            self.clipped.setText("–" if clipped is None else f"{clipped:,}")
            self.clipped.setToolTip(f"Of {stats.count:,} values." if stats else "")

    def cancel_drag(self) -> bool:
        if held := self._histogram.let_go():
            self._document.preview(None)
        return held

    def _parse(self, side: int, typed: str) -> float | None:
        if typed.strip().lower() in ("", "auto"):
            return None
        value = parse_number(typed)
        if self._kept and (value <= self._kept.low if side else value >= self._kept.high):
            raise ValueError("a max above the min" if side else "a min below the max")
        return value

    def _with_bound(self, side: int, value: float | None) -> Recipe:
        return edits.with_bound(self._document, self._id, side, value)

    def _set_bound(self, side: int, value: float | None) -> None:
        self._document.edit(self._with_bound(side, value))

    def _nudge(self, side: int, direction: int) -> None:
        if self._kept:
            value = self._kept[side] + direction * _NUDGE * self._kept.span
            self._set_bound(side, float(f"{value:.4g}"))

    def _share(self, percentile: float) -> HandRange:
        assert self._stats
        return edits.percentile_range(self._stats, percentile)

    def _keep_share(self, percentile: float) -> None:
        edits.set_range(self._document, self._id, self._share(percentile))

    def _reset(self) -> None:
        edits.set_range(self._document, self._id, _AUTOMATIC)

    def _complain(self, complaint: str) -> None:
        self.complaint.setText(complaint)
        self.complaint.setVisible(bool(complaint))


def _bound_text(value: float | None) -> str:
    return "" if value is None else text.number(value)


def _figure(title: str, value: Text, tip: str) -> QWidget:
    value.setMinimumHeight(28)
    figure = frame(column(Text(title, "caption"), value, gap=2))
    figure.setToolTip(markup.tooltip(tip))
    return figure
