"""The cells of the operator list."""

from collections.abc import Sequence

from quantlens._util import text
from quantlens.calibrate import TensorStats
from quantlens.graph import Operator
from quantlens_gui.plots.sparkline import Sparkline
from quantlens_gui.state.badge import badge_of, kept_range
from quantlens_gui.state.document import Document
from quantlens_gui.state.outline import Entry
from quantlens_gui.widgets.table_model import CENTRE, RIGHT, Column, Rows, Span, text_width

NAME, SHAPE, PLAN, LOW, VALUES, HIGH = range(6)

_INDENT = 4  # Pixels for each block that a row stands in.
_ACTIVATIONS = {1: "relu", 2: "relu_n1_to_1", 3: "relu6"}


class OperatorRows(Rows):
    columns = (
        Column("Operator and tensor"),
        Column("Shape", "1×56×56×128", optional=1),
        Column("Plan", "00 int16 fixed.", tip="The type that the export will hold, or skipped."),
        Column(
            "Min",
            "−0.00000",
            RIGHT,
            "The least value seen; in grey, the least that its scale holds.",
        ),
        Column("Values", "0" * 7, CENTRE, "Blue is quantized, grey is not, and amber is clipped."),
        Column(
            "Max", "0.00000", tip="The greatest value seen; in grey, the most that its scale holds."
        ),
    )
    heading_columns = 2

    def __init__(self, document: Document) -> None:
        super().__init__()
        self._document = document
        self.folded: set[str] = set()

    def key(self, row: Entry) -> str | None:
        is_block = row.key in self._document.view.outline.blocks
        return row.key if row.role or is_block or self._operator(row) else None

    def position(self, key: str) -> int | None:
        outline = self._document.view.outline
        if self.rows is outline.entries:
            return outline.positions.get(key)
        return next((at for at, row in enumerate(self.rows) if row.key == key), None)

    def is_heading(self, row: Entry) -> bool:
        return not row.role

    def cell(self, row: Entry, column: int) -> Sequence[Span]:
        view = self._document.view
        if column == PLAN and self.key(row):
            badge = badge_of(self._document, row.key)
            word = Span(badge.word, badge.word_tone)
            return Span(icon=badge.icon, tone=badge.tone), word, Span(badge.note, "muted")
        indent = [Span(width=_INDENT * len(row.blocks))] if row.blocks else []
        if not row.role:
            return (*indent, *self._heading(row)) if column == NAME else ()
        if column == NAME:
            role = Span(row.role, "muted", width=text_width("weights") + 3)
            return *indent, Span(width=6), role, Span(view.label(row.key), is_name=True)
        if column == SHAPE and row.role == "gate":  # The runtime holds no tensor for it.
            return ()
        if column == SHAPE:
            return [Span(text.shape(view.snapshot.tensors[row.key].free_shape), "muted")]
        stats = self._document.histograms.of(view.snapshot, row.key, if_small=True)
        if column == VALUES:
            return [Span(draw=self._sparkline(row.key, stats))] if stats else ()
        side = 1 if column == HIGH else 0
        if stats is None:  # Not measured, but its scale may still tell what it can hold.
            kept = kept_range(view.snapshot.decision(row.key))
            return [Span(_bound(kept[side]), "muted")] if kept else ()
        bound, tensor = stats.range[side], view.snapshot.tensors[row.key]
        is_index = "int" in tensor.dtype and not tensor.is_quantized and abs(bound) < 1e6
        return [Span(f"{bound:.0f}".replace("-", "−") if is_index else _bound(bound))]

    def tip(self, row: Entry, column: int) -> Sequence[str]:
        snapshot = self._document.view.snapshot
        if not row.role:
            decision = snapshot.plan.operators.get(row.key)
            return [each.message(snapshot.name_of) for each in decision.reasons] if decision else ()
        if column == PLAN:
            return [each.message(self._document.view.label) for each in snapshot.reasons(row.key)]
        return [snapshot.name_of(row.key), text.shape(snapshot.tensors[row.key].free_shape)]

    def copied(self, row: Entry) -> Sequence[str | float]:
        snapshot = self._document.view.snapshot
        if not row.role:
            return [self.cell_text(row, NAME), "", self.cell_text(row, PLAN)]
        stats = self._document.histograms.known(snapshot, row.key)
        cells = (self.cell_text(row, column) for column in (SHAPE, PLAN))
        return [snapshot.name_of(row.key), *cells, *(stats.range if stats else ())]

    def _operator(self, row: Entry) -> Operator | None:
        return self._document.view.snapshot.graph.operators.get(row.key)

    def _sparkline(self, id: str, stats: TensorStats) -> Sparkline:
        snapshot = self._document.view.snapshot
        decision, measured = snapshot.decision(id), id in (snapshot.stats or {})
        tone = "accent_bars" if decision.encoding.params else "bars"
        return Sparkline(stats, kept_range(decision), measured, tone)

    def _heading(self, row: Entry) -> Sequence[Span]:
        arrow = Span(
            icon="chevron-right" if row.key in self.folded else "chevron-down", tone="muted"
        )
        if block := self._document.view.outline.blocks.get(row.key):
            size = Span(text.count(len(block.operators), "operator"), "muted")
            return arrow, Span(block.name, "accent", bold=True, is_name=True), size
        if (operator := self._operator(row)) is None:
            return arrow, Span(row.key, bold=True)
        fused = _ACTIVATIONS.get(operator.option("fusedActivationFunction"), "")
        where = Span(f"{operator.position}  {fused}".rstrip(), "muted")
        return arrow, Span(operator.display_kind, bold=True), where


def _bound(value: float) -> str:
    """Three digits, or two where an exponent needs the room."""
    written = text.number(value, 3)
    return text.number(value, 2) if "e" in written else written
