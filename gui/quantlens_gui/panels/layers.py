"""The error on the real runtime: of the outputs, and of each layer."""

import math
from collections.abc import Sequence

from PySide6.QtCore import QPointF
from PySide6.QtGui import QHideEvent, QShowEvent
from PySide6.QtWidgets import QWidget

from quantlens._util import text
from quantlens.metrics import Comparison
from quantlens.metrics.layers.errors import LayerError
from quantlens_gui.plots.layer_errors import LayerErrorPlot
from quantlens_gui.state.document import Document
from quantlens_gui.state.outline import abbreviate
from quantlens_gui.widgets.basic import PADDING, RichText, column
from quantlens_gui.widgets.markup import toned
from quantlens_gui.widgets.table import Table
from quantlens_gui.widgets.table_model import RIGHT, Column, Rows, Span

_POOR_DB = 20.0
_MAX_OUTPUTS = 4


class LayerRows(Rows):
    columns = (
        Column("Layer"),
        Column("Own error", "Own error ↓↓", RIGHT, "What it adds by itself, given exact inputs."),
        Column("Built up", "Built up ↓↓ 00", RIGHT, "All the error so far. Lower dB is worse."),
    )
    descending_first = False  # The worst first.

    def __init__(self, document: Document) -> None:
        super().__init__()
        self._document = document

    def key(self, row: LayerError) -> str:
        return row.tensor

    def cell(self, row: LayerError, column: int) -> Sequence[Span]:
        if column == 0:
            name = self._document.view.outline.short(row.name)
            return Span(abbreviate(row.label)), Span(name, "muted")
        error = (row.own, row.total)[column - 1]
        if error is None:
            return [Span("–", "muted")]
        return [Span(text.decibels(error), "amber" if error < _POOR_DB else "text")]

    def copied(self, row: LayerError) -> Sequence[str | float]:
        return [row.label, row.name, "" if row.own is None else row.own, row.total]

    def sort_key(self, row: LayerError, column: int) -> str | float:
        return (row.label, math.inf if row.own is None else row.own, row.total)[column]


class LayersPanel(QWidget):
    def __init__(self, document: Document) -> None:
        super().__init__()
        self._document = document
        self.outputs, self._legend = RichText(), RichText(look="caption")
        self.plot = LayerErrorPlot()
        self.plot.setFixedHeight(150)
        self.rows = LayerRows(document)
        self.table = Table(self.rows, "Error of each layer", sortable=True)
        top = column(self.outputs, self.plot, self._legend, gap=4, margins=(PADDING, 4, PADDING, 6))
        self.setLayout(column(top, self.table, gap=0, grow=self.table))

        self.table.chosen.connect(document.selection.select)
        self.table.sort_changed.connect(self._show)
        self.plot.picked.connect(self._pick)
        document.evaluation.changed.connect(self._show)
        document.selection.changed.connect(self._follow)

    def showEvent(self, event: QShowEvent) -> None:
        self._document.evaluation.want_layers(self, True)
        self._show()

    def hideEvent(self, event: QHideEvent) -> None:
        self._document.evaluation.want_layers(self, False)

    def _show(self) -> None:
        if not self.isVisible():
            return
        evaluation = self._document.evaluation
        layers = list(evaluation.layers.values())
        outputs = evaluation.outputs
        self.outputs.setText(self._about(outputs, evaluation.outputs_stale) if outputs else "")
        self.plot.show_layers(layers, evaluation.layers_stale)
        self._legend.setText(
            toned("● ", "amber_bars")
            + "its own error &nbsp; "
            + toned("━ ", "accent")
            + "built up &nbsp; In dB, in running order; lower is worse."
            + (toned(" Stale.", "amber") if evaluation.layers_stale else "")
        )
        for part in self.plot, self._legend:
            part.setVisible(bool(layers))
        if self.rows.sorted_by:
            by, descending = self.rows.sorted_by
            layers.sort(key=lambda layer: self.rows.sort_key(layer, by), reverse=descending)
        self.table.set_stale(evaluation.layers_stale)
        self.table.empty_text = evaluation.why_not or (
            "Measuring each layer…" if evaluation.layers_stale else "No layer has real values."
        )
        self.rows.set_rows(layers)
        self._follow()

    def _about(self, errors: Comparison, stale: bool) -> str:
        tone, short = "muted" if stale else "text", self._document.view.outline.short
        worst = sorted(
            (each.sqnr, each.largest, each.name)
            for each in errors.outputs
            if each.sqnr is not None and each.largest is not None
        )
        return "<br>".join(
            toned(text.decibels(sqnr), tone, bold=True)
            + toned(f" at {short(name)}, off by {text.number(largest, 3)} at most", "muted")
            for sqnr, largest, name in worst[:_MAX_OUTPUTS]
        )

    def _follow(self) -> None:
        key, layers = self._document.selection.key, self._document.evaluation.layers
        if self.isVisible():
            self.table.follow(key)
            self.plot.mark(list(layers).index(key) if key in layers else None)

    def _pick(self, point: QPointF) -> None:
        if layers := list(self._document.evaluation.layers):
            self._document.selection.select(layers[min(max(round(point.x()), 0), len(layers) - 1)])
