"""The live diff: what the last edit changed, or all that differs from another baseline."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from quantlens_gui.files import MODELS, Files
from quantlens_gui.panels.change_rows import SORT_KEYS, ChangeRows
from quantlens_gui.state.baseline import Against
from quantlens_gui.state.diff_lines import SummaryLine, TensorLine
from quantlens_gui.state.document import Document
from quantlens_gui.widgets import markup
from quantlens_gui.widgets.basic import STRETCH, ElidedText, Text, bar, button, column
from quantlens_gui.widgets.fields import Picker, Search
from quantlens_gui.widgets.table import Table

_LONGEST_NAME = 16
_FIRST_STEP = "Flip a pass, change a setting or drag a range. What follows from it shows here."


class ChangesPanel(QWidget):
    recipes_wanted = Signal()

    def __init__(self, document: Document, files: Files) -> None:
        super().__init__()
        self._document, self._files = document, files
        self.rows = ChangeRows(document)
        self.table = Table(self.rows, "Changes", sortable=True)
        self.headline = ElidedText("", "muted")
        self.search = Search("Filter")
        self.search.setFixedWidth(96)
        self.against = Picker(list(Against))
        self.against.setAccessibleName("Compare with")
        tip = "Keep this step, and compare the next ones with it."
        self.pin = button("Pin", document.pin, icon="pin-outline", tip=tip)
        title = bar(
            *(Text("Changes", "heading"), 2, self.headline, STRETCH),
            *(self.search, Text("against", "muted"), self.against, self.pin),
        )
        self.setLayout(column(title, self.table, gap=0))

        self.against.edited.connect(self._compare_with)
        self.search.textChanged.connect(self._list)
        self.table.sort_changed.connect(self._list)
        self.table.chosen.connect(document.selection.select)
        self.table.toggled.connect(lambda: self._unfold(not self.rows.unfolded))
        self.table.folded.connect(lambda _, folded: self._unfold(not folded))
        document.opened.connect(self.search.clear)
        document.stepped.connect(lambda: setattr(self.rows, "unfolded", False))
        document.edited.connect(self._show_baseline)
        document.changed.connect(self._list)
        document.planning.stale_timer.changed.connect(self.table.set_stale)
        document.planning.stale_timer.changed.connect(self.headline.setDisabled)
        document.selection.changed.connect(lambda: self.table.follow(document.selection.key))

    def _compare_with(self, kind: Against) -> None:
        if kind is Against.LISTED and self._document.baseline.listed is None:
            self.recipes_wanted.emit()
        elif kind is not Against.FILE:
            self._document.compare_with(kind)
        elif path := self._files.ask_to_open("Compare with a model or a recipe", MODELS):
            self._document.compare_with(kind, path)
        self._show_baseline()

    def _show_baseline(self) -> None:
        baseline = self._document.baseline
        name = markup.shortened(baseline.listed_name, _LONGEST_NAME) or Against.LISTED
        self.against.setItemText(list(Against).index(Against.LISTED), name)
        self.against.show_value(baseline.kind)
        self.against.setToolTip(markup.tooltip(str(baseline.file or "")))

    def _unfold(self, unfolded: bool) -> None:
        self.rows.unfolded = unfolded
        self._list()

    def _list(self) -> None:
        changes, words = self._document.view.changes, self.search.text().lower().split()
        rows: list[TensorLine | SummaryLine] = []
        for rewrite in changes.rewrites:
            rows.append(rewrite)
            if self.rows.unfolded or words:
                rows += self._arranged(rewrite.lines, words)
        rows += self._arranged(changes.lines, words)
        for other in changes.others:
            if all(word in f"{other.title} {other.detail}".lower() for word in words):
                rows.append(other)
        self.headline.setText(changes.headline)
        self.headline.setToolTip(markup.tooltip(changes.headline))
        if self._document.view.request.against is None:
            self.table.empty_text = _FIRST_STEP
        else:
            self.table.empty_text = "No change matches the filter." if words else "Nothing differs."
        self.rows.set_rows(rows)
        self.table.follow(self._document.selection.key, scroll=False)

    def _arranged(self, lines: list[TensorLine], words: list[str]) -> list[TensorLine]:
        """Sorting moves a direct change together with its knock-on changes."""
        if self.rows.sorted_by:
            column, descending = self.rows.sorted_by
            families: list[list[TensorLine]] = []
            for line in lines:
                if not families or not line.knock_on:
                    families.append([])
                families[-1].append(line)
            key = SORT_KEYS[column]
            families.sort(key=lambda each: key(each[0]), reverse=descending)
            lines = [line for family in families for line in family]
        for word in words:
            lines = [line for line in lines if word in line.words]
        return lines
