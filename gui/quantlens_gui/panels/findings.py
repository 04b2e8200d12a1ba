"""The overview: skipped tensors by root cause, ruined tensors, and warnings."""

from collections.abc import Iterator, Sequence

from PySide6.QtCore import Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from quantlens_gui.inspector.card import CardContent, CardList
from quantlens_gui.state.document import Document
from quantlens_gui.state.findings import Finding
from quantlens_gui.widgets import markup
from quantlens_gui.widgets.basic import column
from quantlens_gui.widgets.table import Table
from quantlens_gui.widgets.table_model import RIGHT, Column, Rows, Span


class FindingRows(Rows):
    columns = (Column("Cause and tensor"), Column("", "0,000 tensors · 000 MB 0", RIGHT))

    def __init__(self, document: Document) -> None:
        super().__init__()
        self._document = document
        self.folded: set[str] = set()

    def key(self, row: Finding) -> str | None:
        return row.key

    def is_heading(self, row: Finding) -> bool:
        return bool(row.icon)

    def cell(self, row: Finding, column: int) -> Sequence[Span]:
        if column:
            return [Span(row.figure, "muted")]
        if row.icon:
            arrow = "chevron-right" if row.section in self.folded else "chevron-down"
            icons = Span(icon=arrow, tone="muted"), Span(icon=row.icon, tone="amber")
            return *icons, Span(row.words, bold=True)
        return Span(width=33), Span(self._document.view.label(row.key) if row.key else row.words)

    def tip(self, row: Finding, column: int) -> Sequence[str]:
        return [row.words]

    def copied(self, row: Finding) -> Sequence[str]:
        return [row.words, row.figure]


class FindingsPanel(QWidget):
    counted = Signal(int)

    def __init__(self, document: Document) -> None:
        super().__init__()
        self._document = document
        self.rows = FindingRows(document)
        self.table = Table(self.rows, "Findings")
        self.fixes = CardList(document)
        self.fixes.setContentsMargins(12, 8, 12, 12)
        self.setLayout(column(self.table, self.fixes, gap=0, grow=self.table))

        self.table.chosen.connect(document.selection.select)
        self.table.toggled.connect(self._toggle)
        self.table.folded.connect(self._fold)
        self.table.selectionModel().currentRowChanged.connect(self._offer_fixes)
        document.review.found.connect(self._show)
        document.advice.arrived.connect(self._offer_fixes)
        document.changed.connect(self._show)
        document.planning.stale_timer.changed.connect(self._show)
        document.selection.changed.connect(lambda: self.table.follow(document.selection.key))

    def showEvent(self, event: QShowEvent) -> None:
        self._show()

    def _show(self) -> None:
        document = self._document
        waiting, findings = document.is_plan_pending, document.review.findings
        sections = {} if waiting else findings.sections
        self.counted.emit(len(sections))
        if not self.isVisible():
            return
        rows = []
        for title, (heading, members, _) in sections.items():
            rows += [heading] if title in self.rows.folded else [heading, *members]
        self.table.empty_text = (
            "Looking…" if waiting or self._is_stale else "No tensor is skipped or flagged."
        )
        self.table.set_stale(self._is_stale or document.planning.stale_timer.is_stale)
        self.rows.set_rows(rows)
        self.table.follow(document.selection.key, scroll=False)
        self._offer_fixes()

    @property
    def _is_stale(self) -> bool:
        return self._document.review.findings.snapshot is not self._document.view.snapshot

    def _offer_fixes(self) -> None:
        self.fixes.show_cards(list(self._cards()) if self.rows.rows and self.isVisible() else [])

    def _cards(self) -> Iterator[CardContent]:
        document = self._document
        row: Finding = self.rows.rows[max(self.table.currentIndex().row(), 0)]
        section = document.review.findings.sections.get(row.section)
        if section and (group := section.group) and not document.view.snapshot.pending:
            fixes = None
            if not self._is_stale:
                fixes = document.advice.fixes(
                    "a group", group.code, lambda advisor: advisor.group_fixes(group)
                )
            none = markup.toned("No one setting helps. Select a tensor to read why.", "muted")
            title = f"Fixes for all of “{group.title}”"
            yield CardContent("alert", "amber", title, none if fixes == () else "", fixes)
        elif not row.key and not row.icon:
            yield CardContent("information", "amber", "Warning", markup.plain(row.words))

    def _toggle(self, at: int) -> None:
        self._fold(at, self.rows.rows[at].section not in self.rows.folded)

    def _fold(self, at: int, folded: bool) -> None:
        section = self.rows.rows[at].section
        self.rows.folded = self.rows.folded | {section} if folded else self.rows.folded - {section}
        self._show()
        self.table.selectRow([row.section for row in self.rows.rows].index(section))
