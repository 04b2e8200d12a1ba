"""The item model behind every table: a flat list of rows, whose cells are coloured spans."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from PySide6.QtCore import (
    QAbstractTableModel,
    QModelIndex,
    QPersistentModelIndex,
    QRect,
    Qt,
    Signal,
)
from PySide6.QtGui import QPainter, QStaticText, QTransform

from quantlens_gui.widgets import markup, theme

Index = QModelIndex | QPersistentModelIndex
LEFT = Qt.AlignmentFlag.AlignLeft
RIGHT = Qt.AlignmentFlag.AlignRight
CENTRE = Qt.AlignmentFlag.AlignHCenter
CELL_PIXELS = 12

_ROOT = QModelIndex()
_ICON, _GAP = 14, 5


class Span(NamedTuple):
    text: str = ""
    tone: str = "text"
    bold: bool = False
    icon: str = ""  # Drawn instead of text.
    width: int = 0  # If set, the next span starts this far on, whatever the text.
    is_name: bool = False  # Names differ at their ends, so they are elided in the middle.
    draw: Callable[[QPainter, QRect], None] | None = None  # A picture, across the whole cell.


class Column(NamedTuple):
    title: str
    sample: str = ""  # Text as wide as the column should be. With none, it takes what is left.
    align: Qt.AlignmentFlag = LEFT
    tip: str = ""
    optional: int = 0  # Where room is short, the columns with the highest number go first.


class Rows(QAbstractTableModel):
    """Cells are made when they are painted, so a refresh costs nothing for each row."""

    outdated = Signal()  # The rows are the same, but any cell may differ.

    columns: Sequence[Column] = ()
    descending_first = True
    heading_columns = 1  # How many columns the first cell of a heading may run across.

    def __init__(self) -> None:
        super().__init__()
        self.rows: Sequence[Any] = ()
        self.sorted_by: tuple[int, bool] | None = None  # A column, and whether descending.

    def cell(self, row: Any, column: int) -> Sequence[Span]:
        raise NotImplementedError

    def key(self, row: Any) -> str | None:
        """What a click on the row selects."""
        raise NotImplementedError

    def is_heading(self, row: Any) -> bool:
        return False

    def tip(self, row: Any, column: int) -> Sequence[str]:
        return [self.cell_text(row, column)]

    def copied(self, row: Any) -> Sequence[str | float]:
        return [self.cell_text(row, column) for column in range(len(self.columns))]

    def position(self, key: str) -> int | None:
        return next((at for at, row in enumerate(self.rows) if self.key(row) == key), None)

    def cell_text(self, row: Any, column: int) -> str:
        return " ".join(span.text for span in self.cell(row, column) if span.text)

    def set_rows(self, rows: Sequence[Any]) -> None:
        if rows is self.rows or rows == self.rows:
            self.outdated.emit()
        else:
            self.beginResetModel()
            self.rows = rows
            self.endResetModel()

    def rowCount(self, parent: Index = _ROOT) -> int:
        return 0 if parent.isValid() else len(self.rows)

    def columnCount(self, parent: Index = _ROOT) -> int:
        return 0 if parent.isValid() else len(self.columns)

    def data(self, index: Index, role: int = Qt.ItemDataRole.DisplayRole) -> str | None:
        if not index.isValid():
            return None
        if role in (Qt.ItemDataRole.DisplayRole, Qt.ItemDataRole.AccessibleTextRole):
            return self.cell_text(self.rows[index.row()], index.column())
        if role == Qt.ItemDataRole.ToolTipRole:
            return markup.tooltip(*self.tip(self.rows[index.row()], index.column()))
        return None

    def headerData(
        self, section: int, orientation: Qt.Orientation, role: int = Qt.ItemDataRole.DisplayRole
    ) -> Any:
        if orientation == Qt.Orientation.Vertical:
            return None
        column = self.columns[section]
        if role == Qt.ItemDataRole.DisplayRole:
            arrows = {(section, True): " ↓", (section, False): " ↑"}
            return column.title + (arrows.get(self.sorted_by, "") if self.sorted_by else "")
        if role == Qt.ItemDataRole.TextAlignmentRole:
            return column.align | Qt.AlignmentFlag.AlignVCenter
        return markup.tooltip(column.tip) if role == Qt.ItemDataRole.ToolTipRole else None


@lru_cache(maxsize=4096)
def _laid_out(text: str, bold: bool) -> QStaticText:
    """Laying a text out costs several times as much as drawing it."""
    result = QStaticText(" ".join(text.splitlines()))
    result.setTextFormat(Qt.TextFormat.PlainText)
    result.prepare(QTransform(), theme.font(CELL_PIXELS, bold))
    return result


def text_width(text: str, bold: bool = False) -> int:
    return math.ceil(_laid_out(text, bold).size().width()) if text else 0


def paint_spans(
    painter: QPainter, rect: QRect, spans: Sequence[Span], align: Qt.AlignmentFlag, stale: bool
) -> None:
    widths = [
        span.width or (_ICON if span.icon else text_width(span.text, span.bold)) for span in spans
    ]
    spare = rect.width() - sum(widths) - _GAP * (len(spans) - 1)
    if spare < 0 and spans:  # Elide the longest text, so that what follows it stays in view.
        widths[widths.index(max(widths))] += spare
    x = rect.left() + max(0, {LEFT: 0, CENTRE: spare // 2, RIGHT: spare}[align])
    for span, width in zip(spans, widths, strict=True):
        tone = "muted" if stale else span.tone
        if span.draw:
            span.draw(painter, rect)
        elif span.icon:
            picture = theme.pixmap(span.icon, tone, _ICON, painter.device().devicePixelRatioF())
            painter.drawPixmap(x, rect.top() + (rect.height() - _ICON) // 2, picture)
        elif span.text:
            painter.setFont(theme.font(CELL_PIXELS, span.bold))
            painter.setPen(theme.colour(tone))
            shown = span.text
            if text_width(shown, span.bold) > width:
                modes = Qt.TextElideMode
                where = modes.ElideMiddle if span.is_name else modes.ElideRight
                shown = painter.fontMetrics().elidedText(shown, where, width)
            words = _laid_out(shown, span.bold)
            painter.drawStaticText(
                x, rect.top() + round((rect.height() - words.size().height()) / 2), words
            )
        x += width + _GAP
