"""The one table view: fixed rows, columns sized from samples, and copy."""

import csv
import io
from collections.abc import Collection, Iterable, Sequence
from itertools import groupby

from PySide6.QtCore import QItemSelection, QItemSelectionModel, QRect, Qt, Signal
from PySide6.QtGui import QKeyEvent, QKeySequence, QMouseEvent, QPainter, QPaintEvent, QResizeEvent
from PySide6.QtWidgets import QHeaderView, QTableView

from quantlens.report.csv_table import as_text
from quantlens_gui.widgets import theme
from quantlens_gui.widgets.basic import PADDING, copy_text
from quantlens_gui.widgets.focus import mark_as_main
from quantlens_gui.widgets.table_model import RIGHT, Index, Rows, Span, paint_spans, text_width

ROW_HEIGHT = 24

_CELL_PADDING, _ARROW_PIXELS = 5, 30
_MIN_FREE_WIDTH, _EDGE = 156, 10


class Table(QTableView):
    chosen = Signal(str)  # The user moved to a row with this key.
    several_chosen = Signal(list)  # The user changed which rows are selected; with their keys.
    entered = Signal()  # Return or a double click on a row.
    folded = Signal(int, bool)  # Left or Right on a row.
    toggled = Signal(int)  # A click on a heading's arrow, or a double click on the heading.
    sort_changed = Signal()

    def __init__(self, rows: Rows, name: str, sortable: bool = False) -> None:
        super().__init__(showGrid=False, wordWrap=False)
        self.rows = rows
        self.empty_text = ""
        self.is_announcing = False  # While the user's choice is passed on to other panels.
        self._stale = False
        self._following = False
        self._unused: Collection[int] = ()
        self._painted: dict[int, list[Sequence[Span]]] = {}  # The cells of the rows on screen.
        self.setAccessibleName(name)
        self.setModel(rows)
        mark_as_main(self)
        # An opaque viewport scrolls by copying pixels, and not by painting every row.
        self.viewport().setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.setTabKeyNavigation(False)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.verticalHeader().hide()
        self.verticalHeader().setMinimumSectionSize(ROW_HEIGHT)
        self.verticalHeader().setDefaultSectionSize(ROW_HEIGHT)
        header = self.horizontalHeader()
        header.setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        header.setHighlightSections(False)
        header.setSectionsClickable(sortable)
        header.sectionPressed.disconnect()  # Qt would select the whole column.
        header.sectionClicked.connect(self.sort_by)
        self.clicked.connect(self._choose)
        rows.outdated.connect(self.refresh)

    @property
    def selected_keys(self) -> list[str]:
        return [key for at in self._selected() if (key := self.rows.key(self.rows.rows[at]))]

    def set_stale(self, stale: bool) -> None:
        """Old figures stay, muted, until they are replaced."""
        if stale != self._stale:
            self._stale = stale
            self.viewport().update()

    def refresh(self) -> None:
        """Paint again only the rows on screen whose cells have changed: most edits touch few."""
        rows = self.rows
        for at in self._rows_in(self.viewport().rect()) if self.isVisible() else ():
            if at in self._painted and self._cells(at) != self._painted[at]:
                rows.dataChanged.emit(rows.index(at, 0), rows.index(at, len(rows.columns) - 1))
        if not rows.rows:
            self.viewport().update()  # For the empty text.

    def follow(self, key: str | None, scroll: bool = True) -> None:
        """Show the shared selection, without announcing it as the user's."""
        current = self.currentIndex()
        if current.isValid() and self.rows.key(self.rows.rows[current.row()]) == key:
            return
        at = None if key is None else self.rows.position(key)
        self._following = True
        self.setAutoScroll(scroll)
        if at is None:
            self.selectionModel().clear()
        else:
            flags = QItemSelectionModel.SelectionFlag
            index = self.rows.index(at, 0)
            self.selectionModel().setCurrentIndex(index, flags.ClearAndSelect | flags.Rows)
        self.setAutoScroll(True)
        self._following = False

    def select_keys(self, keys: Collection[str]) -> None:
        self.select_rows(at for at, row in enumerate(self.rows.rows) if self.rows.key(row) in keys)

    def select_rows(self, positions: Iterable[int]) -> None:
        """They must ascend. It is not announced as the user's choice."""
        selection, last_column = QItemSelection(), len(self.rows.columns) - 1
        for _, run in groupby(enumerate(positions), lambda pair: pair[1] - pair[0]):
            rows = [at for _, at in run]
            selection.select(self.rows.index(rows[0], 0), self.rows.index(rows[-1], last_column))
        self._following = True
        self.selectionModel().select(selection, QItemSelectionModel.SelectionFlag.ClearAndSelect)
        self._following = False

    def set_unused(self, columns: Collection[int]) -> None:
        """Hide the columns that have nothing to show."""
        if columns != self._unused:
            self._unused = columns
            self._size_columns()

    def copy(self) -> None:
        """The selected rows, or else all of them, at full precision."""
        rows = self.rows
        chosen = self._selected() or range(len(rows.rows))
        stream = io.StringIO()
        writer = csv.writer(stream, "excel-tab", lineterminator="\n")
        for at in chosen:
            cells = rows.copied(rows.rows[at])
            writer.writerow(as_text(cell) if isinstance(cell, str) else cell for cell in cells)
        copy_text(stream.getvalue())

    def sort_by(self, column: int) -> None:
        """Successive clicks sort one way, sort the other way, and restore the first order."""
        first, now = self.rows.descending_first, self.rows.sorted_by
        if now is None or now[0] != column:
            self.rows.sorted_by = column, first
        else:
            self.rows.sorted_by = (column, not first) if now[1] == first else None
        self.rows.headerDataChanged.emit(Qt.Orientation.Horizontal, 0, len(self.rows.columns) - 1)
        self.sort_changed.emit()
        self.scrollToTop()

    def sort_by_next(self) -> None:
        """For the keyboard: through each column in both directions, then to the first order."""
        if not self.horizontalHeader().sectionsClickable():
            return
        column, descending = self.rows.sorted_by or (0, self.rows.descending_first)
        is_done = descending != self.rows.descending_first
        self.sort_by(min(column + 1, len(self.rows.columns) - 1) if is_done else column)

    def currentChanged(self, current: Index, previous: Index) -> None:
        super().currentChanged(current, previous)
        # Qt also makes the first row current when the table gains focus, but selects nothing.
        if previous.isValid() and not self._following:
            self._choose(current)

    def selectionChanged(self, selected: QItemSelection, deselected: QItemSelection) -> None:
        self.viewport().update()
        if not self._following:
            self.is_announcing = True
            self.several_chosen.emit(self.selected_keys)
            self.is_announcing = False

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.matches(QKeySequence.StandardKey.Copy):
            self.copy()
        elif event.key() in (Qt.Key.Key_Left, Qt.Key.Key_Right) and self.currentIndex().isValid():
            self.folded.emit(self.currentIndex().row(), event.key() == Qt.Key.Key_Left)
        elif event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self._choose(self.currentIndex())
            self.entered.emit()
        else:
            super().keyPressEvent(event)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.position().x() > _ARROW_PIXELS or not self._toggle_heading(event):
            super().mousePressEvent(event)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        if not self._toggle_heading(event):
            self.entered.emit()

    def keyboardSearch(self, search: str) -> None:
        """Disabled, since it would build the text of every row. The filter replaces it."""

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._size_columns()

    def _size_columns(self) -> None:
        columns = self.rows.columns
        room = self.viewport().width() - (_EDGE if columns[-1].align == RIGHT else 0)
        widths = {
            at: 0 if at in self._unused else text_width(column.sample) + 2 * _CELL_PADDING
            for at, column in enumerate(columns)
            if column.sample
        }
        for at in sorted(widths, key=lambda at: -columns[at].optional):
            if columns[at].optional and room - sum(widths.values()) < _MIN_FREE_WIDTH:
                widths[at] = 0
        for at in range(len(columns)):
            self.setColumnHidden(at, widths.get(at) == 0)
            self.setColumnWidth(at, widths.get(at, room - sum(widths.values())))

    def paintEvent(self, event: QPaintEvent) -> None:
        """Row by row: through a delegate, Qt's calls for each cell would double the cost."""
        on_screen, selection = self._rows_in(self.viewport().rect()), self.selectionModel()
        self._painted = {at: cells for at, cells in self._painted.items() if at in on_screen}
        with QPainter(self.viewport()) as painter:
            painter.fillRect(event.rect(), theme.colour("panel"))
            for at in self._rows_in(event.rect()):
                line = QRect(0, self.rowViewportPosition(at), self.viewport().width(), ROW_HEIGHT)
                if event.region().intersects(line):
                    self._paint_row(painter, line, at, selection.isSelected(self.rows.index(at, 0)))
            if not self.rows.rows:
                area = self.viewport().rect().adjusted(2 * PADDING, 0, -2 * PADDING, 0)
                flags = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
                painter.setPen(theme.colour("muted"))
                painter.drawText(area, flags, self.empty_text)

    def _paint_row(self, painter: QPainter, line: QRect, at: int, selected: bool) -> None:
        rows, left = self.rows, 0
        widths = [self.columnWidth(column) for column in range(len(rows.columns))]
        if rows.is_heading(rows.rows[at]):
            across = rows.heading_columns
            widths[:across] = sum(widths[:across]), *[0] * (across - 1)
            painter.fillRect(line, theme.colour("band"))
        if selected:
            marker = theme.colour("accent" if self.hasFocus() else "accent_bars")
            painter.fillRect(line, theme.colour("selected"))
            painter.fillRect(0, line.top(), 3, ROW_HEIGHT, marker)
        self._painted[at] = self._cells(at)
        for spans, column, width in zip(self._painted[at], rows.columns, widths, strict=True):
            if spans and width:
                inset = _CELL_PADDING if left else PADDING - 2
                cell = QRect(left + inset, line.top(), width - inset - _CELL_PADDING, ROW_HEIGHT)
                paint_spans(painter, cell, spans, column.align, self._stale)
            left += width

    def _cells(self, at: int) -> list[Sequence[Span]]:
        rows = self.rows
        return [rows.cell(rows.rows[at], column) for column in range(len(rows.columns))]

    def _rows_in(self, area: QRect) -> range:
        first, last = self.rowAt(area.top()), self.rowAt(area.bottom())
        if first < 0:
            return range(0)
        return range(first, len(self.rows.rows) if last < 0 else last + 1)

    def _toggle_heading(self, event: QMouseEvent) -> bool:
        at = self.rowAt(int(event.position().y()))
        if is_heading := at >= 0 and self.rows.is_heading(self.rows.rows[at]):
            self.toggled.emit(at)
        return is_heading

    def _selected(self) -> list[int]:
        selection = self.selectionModel().selection()
        parts = (selection.at(at) for at in range(selection.count()))
        return sorted({at for part in parts for at in range(part.top(), part.bottom() + 1)})

    def _choose(self, index: Index) -> None:
        if index.isValid() and (key := self.rows.key(self.rows.rows[index.row()])):
            self.is_announcing = True
            self.chosen.emit(key)
            self.is_announcing = False
