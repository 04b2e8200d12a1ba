"""The ranked list of what hurts the task."""

from collections.abc import Sequence

from PySide6.QtGui import QHideEvent, QShowEvent
from PySide6.QtWidgets import QWidget

from quantlens.explain import Hurt
from quantlens.metrics.verdict import Outcome
from quantlens_gui.inspector.hurt_card import CAUSES
from quantlens_gui.plots.share_bar import ShareBar
from quantlens_gui.state.document import Document
from quantlens_gui.widgets.basic import PADDING, Text, column
from quantlens_gui.widgets.table import Table
from quantlens_gui.widgets.table_model import RIGHT, Column, Rows, Span

NAME, CAUSE, SHARE, BAR = range(4)
_HINT = "Select a tensor to see the values that matter, and to try its fixes."
_SMALL = "The model keeps its task, so these are shares of a small loss."


class HurtRows(Rows):
    columns = (
        Column("Tensor"),
        Column("Cause", "shared range0"),
        Column("Share", "100.0%00", RIGHT, "Of the task's loss, as its gradients predict it."),
        Column("of the loss", "0" * 11),
    )

    def __init__(self, document: Document) -> None:
        super().__init__()
        self._document = document

    def key(self, row: Hurt) -> str:
        return row.id

    def cell(self, row: Hurt, column: int) -> Sequence[Span]:
        view = self._document.view
        if column == NAME:
            owner = view.outline.owner(row.id)
            where = [Span(view.label(owner), "muted")] if owner else []
            return Span(view.outline.short(row.name), is_name=True), *where
        if column == CAUSE:
            return [Span(row.cause, "muted")]
        if column == SHARE:
            return [Span(f"{row.share:.1%}", bold=True)]
        return [Span(draw=ShareBar(row.share / self.rows[0].share, "amber_bars"))]

    def tip(self, row: Hurt, column: int) -> Sequence[str]:
        return [row.name, CAUSES.get(row.cause, "")]

    def copied(self, row: Hurt) -> Sequence[str | float]:
        return [row.name, row.cause, row.share]


class HurtsPanel(QWidget):
    def __init__(self, document: Document) -> None:
        super().__init__()
        self._document = document
        self.rows = HurtRows(document)
        self.table = Table(self.rows, "What hurts")
        self._hint = Text(_HINT, "caption")
        self._hint.setContentsMargins(PADDING, 4, PADDING, 6)
        self.setLayout(column(self.table, self._hint, gap=0, grow=self.table))

        self.table.chosen.connect(document.selection.select)
        document.hurts.changed.connect(self._show)
        document.evaluation.changed.connect(self._show)
        document.selection.changed.connect(self._show)
        document.scheduler.changed.connect(self._show_activity)

    def showEvent(self, event: QShowEvent) -> None:
        self._document.hurts.want(True)
        self._show()

    def hideEvent(self, event: QHideEvent) -> None:
        self._document.hurts.want(False)

    def _show(self) -> None:
        if not self.isVisible():
            return
        hurts = self._document.hurts
        self.table.set_stale(hurts.is_stale)
        self.rows.set_rows(hurts.ranked)
        self.table.follow(self._document.selection.key)
        self._show_activity()
        verdict = self._document.evaluation.verdict
        self._hint.setText(_SMALL if verdict and verdict.outcome is Outcome.KEEPS else _HINT)
        self._hint.setVisible(bool(hurts.ranked))

    def _show_activity(self) -> None:
        document, hurts = self._document, self._document.hurts
        if hurts.why_not or not hurts.is_stale:
            words = hurts.why_not or "Nothing that this plan rounds is predicted to hurt the task."
        elif document.busy or document.analysis.about_to_evaluate:
            words = "Measuring how much the task depends on each tensor…"
        else:
            words = "Measuring was stopped. Open this tab again to go on."
        if words != self.table.empty_text:
            self.table.empty_text = words
            self.table.refresh()
