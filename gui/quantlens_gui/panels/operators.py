"""Operators with their tensors: the list, its filter, and folding."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QButtonGroup, QLineEdit, QWidget

from quantlens_gui.panels.operator_rows import OperatorRows
from quantlens_gui.state.document import Document
from quantlens_gui.state.outline import Listing, Term
from quantlens_gui.widgets import markup, theme
from quantlens_gui.widgets.basic import PADDING, button, column, row
from quantlens_gui.widgets.fields import Search
from quantlens_gui.widgets.table import Table

_SCOPES = {
    "All": ("Every operator and tensor.", "The model has no operators."),
    "Skipped": ("Tensors that the mode would quantize, but cannot.", "No tensor is skipped."),
    "Changed": ("Tensors that are listed under Changes.", "No tensor has changed."),
}


class OperatorsPanel(QWidget):
    def __init__(self, document: Document) -> None:
        super().__init__()
        self._document = document
        self._listing: Listing | None = None
        self.rows = OperatorRows(document)
        self.table = Table(self.rows, "Operators and tensors")
        self.search = Search("Filter by name, operator or reason")
        magnifier = QAction(self.search)
        theme.set_icon(magnifier, "magnify")
        self.search.addAction(magnifier, QLineEdit.ActionPosition.LeadingPosition)
        self.scopes = {name: button(name, self._list, "chip") for name in _SCOPES}
        group = QButtonGroup(self)
        for name, chip in self.scopes.items():
            chip.setCheckable(True)
            chip.setToolTip(markup.tooltip(_SCOPES[name][0]))
            group.addButton(chip)
        self.scopes["All"].setChecked(True)
        tools = row(self.search, 4, *self.scopes.values(), gap=2, margins=(PADDING, 10, 10, 8))
        self.setLayout(column(tools, self.table, gap=0))
        self.setFocusProxy(self.table)

        self.search.textChanged.connect(self._list)
        self.search.returnPressed.connect(self.select_first)
        self.table.chosen.connect(document.selection.select)
        self.table.folded.connect(self._fold)
        self.table.toggled.connect(self._toggle)
        document.opened.connect(self.clear_filter)
        document.changed.connect(self._show)
        document.selection.changed.connect(self._follow)
        document.planning.stale_timer.changed.connect(self.table.set_stale)
        document.histograms.arrived.connect(self.table.refresh)
        document.review.found.connect(self.table.refresh)

    def clear_filter(self) -> None:
        self.rows.folded.clear()
        self.scopes["All"].setChecked(True)
        self.search.clear()

    def show_skipped(self) -> None:
        self.search.clear()
        self.scopes["Skipped"].click()
        self.select_first()

    def select_first(self) -> None:
        if first := next((entry for entry in self.rows.rows if entry.role), None):
            self._document.selection.select(first.key)
            self.table.setFocus(Qt.FocusReason.OtherFocusReason)

    def _show(self) -> None:
        view, known = self._document.view, not self._document.is_plan_pending
        self.scopes["Skipped"].setText(f"Skipped {len(view.skipped):,}" if known else "Skipped")
        self.scopes["Changed"].setText(f"Changed {len(view.changes.keys):,}")
        self._list()

    def _list(self) -> None:
        view = self._document.view
        scope = next(name for name, chip in self.scopes.items() if chip.isChecked())
        words = self.search.text().lower().split()
        within = {"Skipped": view.skipped, "Changed": view.changes.keys}.get(scope)
        terms = tuple(Term(word, view.groups.with_reason(word)) for word in words)
        listing = Listing(view.outline, within, terms, frozenset(self.rows.folded))
        self.table.empty_text = "Nothing matches the filter." if words else _SCOPES[scope][1]
        self.rows.set_rows(self.rows.rows if listing == self._listing else listing.entries())
        self._listing = listing
        self.table.follow(self._document.selection.key)

    def _follow(self) -> None:
        key = self._document.selection.key
        entry = self._document.view.outline.first.get(key or "")
        if entry and entry.role and entry.heading in self.rows.folded:
            self.rows.folded.remove(entry.heading)
            self._list()
        self.table.follow(key)

    def _toggle(self, at: int) -> None:
        self._fold(at, self.rows.rows[at].key not in self.rows.folded)

    def _fold(self, at: int, folded: bool) -> None:
        heading = self.rows.rows[at].heading
        self.rows.folded = self.rows.folded | {heading} if folded else self.rows.folded - {heading}
        if folded and heading in self._document.view.snapshot.graph.operators:
            self._document.selection.select(heading)
        top = self.table.verticalScrollBar().value()
        self._list()
        self.table.verticalScrollBar().setValue(top)
