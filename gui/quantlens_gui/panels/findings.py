"""The overview: skipped tensors by root cause, ruined tensors, and warnings."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from PySide6.QtCore import Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from quantlens import text
from quantlens.advice import SkippedGroup
from quantlens_gui.inspector.card import Deck, Note
from quantlens_gui.kit import markup
from quantlens_gui.kit.cells import RIGHT, Column, Rows, Span
from quantlens_gui.kit.table import Table
from quantlens_gui.kit.widgets import column
from quantlens_gui.state.document import Document


class Finding(NamedTuple):
    """A heading, with an icon; or a tensor or a warning under one."""

    words: str
    figure: str = ""
    icon: str = ""
    key: str | None = None
    group: SkippedGroup | None = None
    heading: str = ""


class FindingRows(Rows):
    columns = (Column("Cause and tensor"), Column("", "0,000 tensors · 000 MB 0", RIGHT))

    def __init__(self, document: Document) -> None:
        super().__init__()
        self._document = document
        self.folded: set[str] = set()

    def key(self, row: Finding) -> str | None:
        return row.key

    def is_band(self, row: Finding) -> bool:
        return bool(row.icon)

    def cell(self, row: Finding, column: int) -> Sequence[Span]:
        if column:
            return [Span(row.figure, "muted")]
        if row.icon:
            arrow = "chevron-right" if row.heading in self.folded else "chevron-down"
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
        self.fixes = Deck(document)
        self.fixes.setContentsMargins(12, 8, 12, 12)
        self.setLayout(column(self.table, self.fixes, gap=0, grow=self.table))
        self.setFocusProxy(self.table)

        self.table.chosen.connect(document.focus.select)
        self.table.toggled.connect(self._toggle)
        self.table.folded.connect(self._fold)
        self.table.selectionModel().currentRowChanged.connect(self._offer_fixes)
        document.analysis.found.connect(self._show)
        document.analysis.advised.connect(self._offer_fixes)
        document.changed.connect(self._show)
        document.focus.changed.connect(lambda: self.table.follow(document.focus.key))

    def showEvent(self, event: QShowEvent) -> None:
        self._show()

    def _show(self) -> None:
        document = self._document
        waiting = document.awaits_ranges
        sections = [] if waiting else self._sections()
        self.counted.emit(len(sections))
        if not self.isVisible():
            return
        rows = []
        for heading, members in sections:
            rows += [heading, *members * (heading.heading not in self.rows.folded)]
        self.table.empty_text = "Measuring…" if waiting else "No tensor is skipped or flagged."
        self.rows.set_rows(rows)
        self.table.follow(document.focus.key, scroll=False)
        self._offer_fixes()

    def _sections(self) -> list[tuple[Finding, list[Finding]]]:
        snapshot, findings = self._document.view.snapshot, self._document.analysis.findings

        def members(ids: Sequence[str], heading: Finding) -> list[Finding]:
            return [
                Finding(snapshot.name_of(id), text.shape(tensor.free_shape), "", id, *heading[-2:])
                for id in (ids if self.isVisible() else ())
                if (tensor := snapshot.tensors.get(id))
            ]

        sections = []
        for group in findings.groups:
            figure = f"{text.count(len(group.tensors), 'tensor')} · {text.byte_size(group.bytes)}"
            heading = Finding(f"Skipped: {group.title}", figure, "alert", None, group, group.code)
            sections.append((heading, members(group.tensors, heading)))
        flagged = defaultdict(list)
        for id, flags in findings.flags.items():
            for flag in flags:
                flagged[flag.title].append(id)
        for title, ids in flagged.items():
            heading = Finding(title, text.count(len(ids), "tensor"), "flag", heading=title)
            sections.append((heading, members(ids, heading)))
        if snapshot.warnings:
            heading = Finding("Warnings", f"{len(snapshot.warnings):,}", "information", heading="!")
            sections.append((heading, [Finding(each, heading="!") for each in snapshot.warnings]))
        return sections

    def _offer_fixes(self) -> None:
        rows, document = self.rows.rows, self._document
        if not rows or not self.isVisible():
            self.fixes.show_notes([])
            return
        row = rows[max(self.table.currentIndex().row(), 0)]
        if (group := row.group) and not document.view.snapshot.pending:
            fixes = document.analysis.advice(
                "a group",
                (group.code, tuple(group.tensors)),
                lambda advisor: advisor.group_fixes(group),
            )
            none = markup.toned("No one setting helps. Select a tensor to read why.", "muted")
            title = f"Fixes for all of “{group.title}”"
            self.fixes.show_notes([Note("alert", "amber", title, none * (fixes == ()), fixes)])
        elif not row.key and not row.icon:
            self.fixes.show_notes(
                [Note("information", "amber", "Warning", markup.plain(row.words))]
            )
        else:
            self.fixes.show_notes([])

    def _toggle(self, at: int) -> None:
        self._fold(at, self.rows.rows[at].heading not in self.rows.folded)

    def _fold(self, at: int, folded: bool) -> None:
        heading = self.rows.rows[at].heading
        (self.rows.folded.add if folded else self.rows.folded.discard)(heading)
        self._show()
        self.table.selectRow([row.heading for row in self.rows.rows].index(heading))
