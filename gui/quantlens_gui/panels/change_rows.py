"""The cells of the diff. An old value is muted, and a new one is bold."""

from collections.abc import Callable, Sequence
from typing import Any

from quantlens._util import text
from quantlens.graph import Params
from quantlens.plan import Decision, Status
from quantlens_gui.state.diff_lines import SummaryLine, TensorLine
from quantlens_gui.state.document import Document
from quantlens_gui.state.outline import abbreviate
from quantlens_gui.widgets.table_model import CENTRE, RIGHT, Column, Rows, Span

NAME, PLAN, SCALE, RATIO, ZERO_POINT, SIZE, CAUSE = range(7)


class ChangeRows(Rows):
    columns = (
        Column("Tensor", tip="A knock-on change stands under the change that caused it."),
        Column("Plan", "skipped → float320", CENTRE),
        Column(
            "Scale", "000 scales → 0.0000000", CENTRE, "Of the widest channel, if there are many."
        ),
        Column("Ratio", "×0.0000", RIGHT, "The new scale over the old: below 1 is finer.", 2),
        Column("Zero point", "−128 → −128", CENTRE),
        Column("Size", "+0.00 MB0", CENTRE, optional=1),
        Column("Cause", "Scales of CONV_2D #00"),
    )
    heading_columns = len(columns)

    def __init__(self, document: Document) -> None:
        super().__init__()
        self._document = document
        self.unfolded = False

    def key(self, row: TensorLine | SummaryLine) -> str | None:
        return row.key

    def is_heading(self, row: TensorLine | SummaryLine) -> bool:
        return isinstance(row, SummaryLine)

    def cell(self, row: TensorLine | SummaryLine, column: int) -> Sequence[Span]:
        if isinstance(row, SummaryLine):
            arrow = Span(icon="chevron-down" if self.unfolded else "chevron-right", tone="muted")
            spans = Span(row.title, bold=True), Span(" " + row.detail, "muted")
            if column != NAME:
                return ()
            return (arrow, *spans) if row.lines else spans
        sides = row.before, row.after
        if column == NAME:
            indent = [Span(icon="subdirectory-arrow-right", tone="muted")] if row.knock_on else []
            outline = self._document.view.outline
            entry = outline.first.get(row.key or "")
            # Converters give a bias the name of its operator's output.
            is_bias = entry and entry.role == "bias" and "bias" not in row.name.lower()
            role = [Span("bias", "muted")] if is_bias else []
            return *indent, Span(outline.short(row.name), is_name=True), *role
        if column == PLAN:
            return _from_to(*map(_plan, sides))
        if column == SCALE:
            return _from_to(*_scales(*sides))
        if column == RATIO:
            return [Span(f"×{text.number(row.ratio, 2)}", bold=True)] if row.ratio else ()
        if column == ZERO_POINT:
            return _from_to(*map(_zero_point, sides))
        if column == SIZE:
            sign = "+" if row.bytes > 0 else ""
            return [Span(sign + text.byte_size(row.bytes))] if row.bytes else ()
        return [Span(abbreviate(row.cause), "muted")]

    def tip(self, row: TensorLine | SummaryLine, column: int) -> Sequence[str]:
        if isinstance(row, SummaryLine):
            hint = "Click the arrow, or press Right, to list its tensors."
            return [row.detail, hint if row.lines else ""]
        decision = row.after or row.before
        assert decision
        return [row.name, row.cause, decision.reasons[0].message(self._document.view.label)]

    def copied(self, row: TensorLine | SummaryLine) -> Sequence[str | float]:
        if isinstance(row, SummaryLine):
            return [row.title, row.detail]
        sides = row.before, row.after
        params = list(map(_params, sides))
        scales = [each.largest_scale if each else "" for each in params]
        zero_points = [int(each.zero_point.flat[0]) if each else "" for each in params]
        return [row.name, *map(_plan, sides), *scales, *zero_points, row.bytes, row.cause]


SORT_KEYS: dict[int, Callable[[TensorLine], Any]] = {
    NAME: lambda line: line.name,
    PLAN: lambda line: _plan(line.after),
    SCALE: lambda line: params.largest_scale if (params := _params(line.after)) else 0,
    RATIO: lambda line: line.ratio or 1,
    ZERO_POINT: lambda line: params.zero_point.flat[0] if (params := _params(line.after)) else 0,
    SIZE: lambda line: line.bytes,
    CAUSE: lambda line: line.cause,
}


def _params(decision: Decision | None) -> Params | None:
    return decision.encoding.params if decision else None


def _from_to(old: str, new: str) -> Sequence[Span]:
    if old == new:
        return [Span("" if new == "none" else new, "muted")]
    tone = {"skipped": "amber", "none": "muted"}.get(new, "text")
    return Span(f"{old} →", "muted"), Span(new, tone, bold=new != "none")


def _plan(decision: Decision | None) -> str:
    if decision is None:
        return "none"
    by_word = decision.status in (Status.SKIPPED, Status.REMOVED)
    return decision.status.value if by_word else decision.encoding.dtype


def _scales(*sides: Decision | None) -> list[str]:
    params = list(map(_params, sides))
    regrouped = len({each.scale.size for each in params if each}) > 1

    def describe(each: Params) -> str:
        if regrouped and each.scale.size > 1:
            return f"{each.scale.size:,} scales"
        return text.number(each.largest_scale)

    old, new = (describe(each) if each else "none" for each in params)
    return [old.removesuffix(" scales") if new.endswith(" scales") else old, new]


def _zero_point(decision: Decision | None) -> str:
    params = _params(decision)
    return str(params.zero_point.flat[0]).replace("-", "−") if params else "none"
