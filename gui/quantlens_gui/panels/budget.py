"""Tunes to a budget, and lets the user choose among the recipes that were tried."""

from collections.abc import Callable, Sequence
from functools import partial

from PySide6.QtCore import QPointF, Signal
from PySide6.QtWidgets import QWidget

from quantlens._util import text
from quantlens._util.progress import Progress
from quantlens.explain import tuning_warnings
from quantlens.recipe import Recipe
from quantlens.recipe.kinds import parse_number
from quantlens.search import Budget, Point, Tuning, parse_size, tune
from quantlens.workspace import Workspace
from quantlens_gui.plots.tradeoff import TradeoffPlot
from quantlens_gui.state.document import Document
from quantlens_gui.state.jobs import Job
from quantlens_gui.widgets.basic import PADDING, Text, button, column, row
from quantlens_gui.widgets.fields import LineEdit, Picker
from quantlens_gui.widgets.table import Table
from quantlens_gui.widgets.table_model import RIGHT, Column, Rows, Span

# A budget's words, an example, and how its limit is read.
_KINDS: dict[str, tuple[str, str, Callable[[str], float]]] = {
    "max_size": ("Size of at most", "60 kB", parse_size),
    "max_latency": ("Latency of at most", "0.8 (of the source's)", parse_number),
    "max_arena": ("Arena of at most", "100 kB", parse_size),
    "min_agreement": ("Agreement of at least", "95", parse_number),
    "min_sqnr": ("Output SQNR of at least", "30 (dB)", parse_number),
    "max_drop": ("Top-1 drop of at most", "1 (points)", parse_number),
}
_ABOUT = (
    "Give a budget. Each layer gets 4, 8 or 16 bits, or float, by its measured sensitivity, "
    "and the result is an ordinary recipe."
)


class PointRows(Rows):
    columns = (
        Column("Layers"),
        Column("Size", "0000 MB0", RIGHT),
        Column("Output SQNR", "Output SQNR0", RIGHT),
        Column("Agreement", "Agreement0", RIGHT),
    )

    def key(self, row: Point) -> str:
        return str(id(row))

    def cell(self, row: Point, column: int) -> Sequence[Span]:
        layers = ", ".join(f"{count:,} × {kind}" for kind, count in row.layers.items() if count)
        agreement = "" if row.agreement is None else f"{row.agreement:.1f}"
        return [
            Span((layers, text.byte_size(row.bytes), text.decibels(row.sqnr), agreement)[column])
        ]

    def tip(self, row: Point, column: int) -> Sequence[str]:
        return [row.description]


class BudgetPanel(QWidget):
    _tried = Signal(object)  # From the tuning thread.

    def __init__(self, document: Document) -> None:
        super().__init__()
        self._document = document
        self._job = Job(document.scheduler, "Tuning")
        self._points: list[Point] = []
        self._last: Tuning | None = None
        self._awaited = False
        self.kind = Picker(list(_KINDS), lambda kind: _KINDS[kind][0])
        self.kind.setAccessibleName("Kind of budget")
        self.limit = LineEdit(placeholderText=_KINDS[self.kind.value][1])
        self.start = button("Tune", self._start, "primary")
        self.verdict = Text(_ABOUT, "muted", wrap=True)
        self.plot = TradeoffPlot()
        self.plot.setFixedHeight(210)
        self.rows = PointRows()
        self.table = Table(self.rows, "Recipes that were tried")
        top = column(
            row(self.kind, self.limit, self.start),
            self.verdict,
            self.plot,
            margins=(PADDING, 10, PADDING, 6),
        )
        self.setLayout(column(top, self.table, gap=0, grow=self.table))
        self.setFocusProxy(self.limit)

        self.kind.edited.connect(lambda kind: self.limit.setPlaceholderText(_KINDS[kind][1]))
        self.limit.returnPressed.connect(self.start.click)
        self.plot.picked.connect(self._pick)
        self.table.chosen.connect(self._choose)
        self._tried.connect(self._add)
        document.opened.connect(self._forget)
        document.changed.connect(self._show)
        document.scheduler.changed.connect(self._show_activity)

    def _show_activity(self) -> None:
        running = self._job.is_running
        if self._awaited and not running:  # Cancelled, or it failed.
            self.verdict.setText("Tuning stopped. The recipes that it had tried can be taken.")
        self._awaited = running
        self.start.setEnabled(not running)

    def _forget(self) -> None:
        self._points, self._last = [], None
        self.verdict.setText(_ABOUT)

    def _start(self) -> None:
        document, kind = self._document, self.kind.value
        sources, start = document.sources, document.recipe
        if sources.data is None:
            self.verdict.setText("Tuning measures each choice on samples. Choose data first.")
            return
        try:
            budget = Budget(**{kind: _KINDS[kind][2](self.limit.text())})
        except ValueError:
            self.verdict.setText(f"That is not a budget. Give one such as {_KINDS[kind][1]}.")
            return
        if self._last and self._taken():  # Its rules would pin every type already.
            start = self._last.start

        def search(progress: Progress) -> Tuning:
            # A workspace of its own, so that editing goes on meanwhile.
            workspace = Workspace(sources.model, sources.data, sources.stats, sources.judging)
            return tune(workspace, start, budget, progress, self._tried.emit)

        self.limit.setModified(False)
        self._points = []
        self.verdict.setText(f"Tuning to {budget}. A click on a dot takes its recipe.")
        self._job.start(search, partial(self._finish, document.recipe))
        self._show()

    def _add(self, point: Point) -> None:
        if self._job.is_running:
            self._points = sorted([*self._points, point], key=lambda each: each.bytes)
            self._show()

    def _finish(self, recipe_at_start: Recipe, tuning: Tuning) -> None:
        self._points, self._last = list(tuning.points), tuning
        self._awaited = False
        self.verdict.setText(" ".join([tuning.verdict, *tuning_warnings(tuning)]))
        if self._document.recipe == recipe_at_start:  # Otherwise it would replace newer edits.
            self._document.edit(tuning.best.recipe)
        self._show()

    def _taken(self) -> Point | None:
        return next((each for each in self._points if each.recipe == self._document.recipe), None)

    def _show(self) -> None:
        taken = self._taken()
        self.plot.setVisible(bool(self._points))
        self.plot.show_points(self._points, taken)
        self.rows.set_rows(self._points)
        self.table.horizontalHeader().setVisible(bool(self._points))
        self.table.follow(self.rows.key(taken) if taken else None)

    def _choose(self, key: str) -> None:
        self._document.edit(next(p for p in self._points if self.rows.key(p) == key).recipe)

    def _pick(self, point: QPointF) -> None:
        if (at := self.plot.nearest(point)) is not None:
            self._document.edit(self._points[at].recipe)
