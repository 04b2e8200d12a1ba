"""The cells of the table of costs, one row for each operator of the export."""

from collections.abc import Sequence

from quantlens._util import text
from quantlens.explain.breakdown import OperatorCost
from quantlens_gui.plots.share_bar import ShareBar
from quantlens_gui.state.document import Document
from quantlens_gui.state.outline import abbreviate
from quantlens_gui.widgets.table_model import RIGHT, Column, Rows, Span

NAME, KERNEL, TIME, BAR, LIVE = range(5)
_COLUMNS = (
    Column("Operator"),
    Column("Kernel", "float32 000 cut", tip="A cut is an operator that the delegate declines."),
    Column("Time, estimated", "Time, estimated ↓", RIGHT, "Its share of the whole. Click to sort."),
    Column("", "0" * 7),
)
_LIVE = Column("Arena", "000 kB ↓00", RIGHT, "What is live while it runs.")


class CostRows(Rows):
    columns = (*_COLUMNS, _LIVE)

    def __init__(self, document: Document) -> None:
        super().__init__()
        self._document = document
        self.longest = 1.0  # The share that fills a bar.

    def key(self, row: OperatorCost) -> str | None:
        return row.subject

    def cell(self, row: OperatorCost, column: int) -> Sequence[Span]:
        if column == NAME:
            if row.subject and row.subject != row.operator.id:
                converted = Span(self._document.view.label(row.subject), "muted", is_name=True)
                return Span(row.operator.kind), converted
            return [Span(abbreviate(row.operator.label), is_name=True)]
        if column == KERNEL:
            cut = [Span(icon="content-cut", tone="amber"), Span("cut", "amber")] if row.cut else []
            return Span(row.kernel, "muted"), *cut
        if column == LIVE:
            return () if row.live_bytes is None else [Span(text.byte_size(row.live_bytes))]
        if row.share is None:
            return [Span("in its caller's", "muted")] if column == TIME else ()
        if column == TIME:
            return [Span(f"{row.share:.1%}")]
        tone = "amber_bars" if row.cut else "accent_bars"
        return [Span(draw=ShareBar(row.share / self.longest, tone))]

    def tip(self, row: OperatorCost, column: int) -> Sequence[str]:
        return [self.cell_text(row, NAME), row.cut]

    def copied(self, row: OperatorCost) -> Sequence[str | float]:
        figures = ("" if each is None else each for each in (row.share, row.live_bytes))
        return [self.cell_text(row, NAME), row.kernel, *figures, row.cut]

    def arranged(self, rows: list[OperatorCost]) -> list[OperatorCost]:
        if self.sorted_by is None:
            return rows
        column, descending = self.sorted_by
        if column == NAME:
            return sorted(rows, key=lambda row: row.operator.kind, reverse=descending)
        if column == KERNEL:
            return sorted(rows, key=lambda row: (bool(row.cut), row.kernel), reverse=descending)
        if column == LIVE:
            return sorted(rows, key=lambda row: row.live_bytes or 0, reverse=descending)
        return sorted(rows, key=lambda row: row.share or 0, reverse=descending)
