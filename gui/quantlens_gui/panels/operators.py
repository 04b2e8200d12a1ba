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
        self._folded: set[str] = set()  # The headings that the user has folded.
        self._opened: set[str] = set()  # And those that the user has unfolded.
        self._shows_group = False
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

        self.search.textChanged.connect(self._list)
        self.search.returnPressed.connect(self.select_first)
        self.table.chosen.connect(self._choose)
        self.table.folded.connect(self._fold)
        self.table.toggled.connect(self._toggle)
        document.opened.connect(self.clear_filter)
        document.changed.connect(self._show)
        document.selection.changed.connect(self._follow)
        document.selection.group_changed.connect(self._show_group)
        document.planning.stale_timer.changed.connect(self.table.set_stale)
        document.histograms.arrived.connect(self.table.refresh)
        document.review.found.connect(self.table.refresh)

    def clear_filter(self) -> None:
        self._folded, self._opened = set(), set()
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
        # Blocks start folded, but none hides what a filter has found.
        closed = set() if words or within is not None else view.outline.blocks.keys() - self._opened
        self.rows.folded = self._folded | closed
        listing = Listing(view.outline, within, terms, frozenset(self.rows.folded))
        self.table.empty_text = "Nothing matches the filter." if words else _SCOPES[scope][1]
        self.rows.set_rows(self.rows.rows if listing == self._listing else listing.entries())
        is_new, self._listing = listing != self._listing, listing
        if not self._document.selection.group:
            self.table.follow(self._document.selection.key)
        elif is_new:
            self._show_group()

    def _choose(self, key: str) -> None:
        if key not in self._document.view.outline.blocks:  # A block is selected as a group.
            self._document.selection.select(key)

    def _show_group(self) -> None:
        """Unless it was made here, where the user's own rows stay selected."""
        selection, rows = self._document.selection, self.rows.rows
        if self.table.is_announcing:
            return
        if group := selection.group:
            blocks = self._document.view.outline.blocks.items()
            headings = group | {name for name, each in blocks if group.issuperset(each.operators)}
            self.table.select_rows(at for at, row in enumerate(rows) if row.heading in headings)
            self._shows_group = True
        elif self._shows_group:
            at = self.rows.position(selection.key or "")
            self.table.select_rows([] if at is None else [at])
            self._shows_group = False

    def _follow(self) -> None:
        key = self._document.selection.key
        entry = self._document.view.outline.first.get(key or "")
        above = [*entry.blocks, *([entry.heading] if entry.role else [])] if entry else []
        if not self.rows.folded.isdisjoint(above):
            self._folded.difference_update(above)
            self._opened.update(above)
            self._list()
        self.table.follow(key)

    def _toggle(self, at: int) -> None:
        self._fold(at, self.rows.rows[at].key not in self.rows.folded)

    def _fold(self, at: int, folded: bool) -> None:
        heading = self.rows.rows[at].heading
        self._folded = self._folded | {heading} if folded else self._folded - {heading}
        self._opened = self._opened - {heading} if folded else self._opened | {heading}
        if folded and heading in self._document.view.snapshot.graph.operators:
            self._document.selection.select(heading)
        top = self.table.verticalScrollBar().value()
        self._list()
        if heading in self._document.view.outline.blocks:  # So that the keys go on from there.
            self.table.setCurrentIndex(self.rows.index(at, 0))
        self.table.verticalScrollBar().setValue(top)
