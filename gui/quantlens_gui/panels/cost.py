"""The Cost tab: time by operator, the delegate's cuts, and TFLite Micro's arena over time."""

from PySide6.QtCore import QPointF, Signal
from PySide6.QtGui import QHideEvent, QShowEvent
from PySide6.QtWidgets import QWidget

from quantlens._util import text
from quantlens.cost import Arena
from quantlens.explain.breakdown import Breakdown, OperatorCost
from quantlens_gui.panels.cost_rows import LIVE, TIME, CostRows
from quantlens_gui.plots.arena import ArenaPlot
from quantlens_gui.state.document import Document
from quantlens_gui.widgets.basic import PADDING, STRETCH, RichText, Text, button, column, row
from quantlens_gui.widgets.markup import toned
from quantlens_gui.widgets.table import Table

_ESTIMATED = "Times here are estimated from each operator's sizes and kernel, and not measured."


class CostPanel(QWidget):
    graph_wanted = Signal()
    budget_wanted = Signal(str)  # With the kind of limit that suits the target.

    def __init__(self, document: Document) -> None:
        super().__init__()
        self._document = document
        self._listed: tuple[Breakdown | None, object] = None, None
        self._running: list[OperatorCost] = []  # Those of the plot.
        self.summary, self._legend = RichText(), RichText(look="caption")
        self.on_graph = button("Show on the graph", self.graph_wanted.emit, "link")
        self.budget = button("Meet a budget…", self._ask_for_budget, "link")
        self.plot = ArenaPlot()
        self.plot.setFixedHeight(150)
        self.rows = CostRows(document)
        self.rows.sorted_by = TIME, True
        self.table = Table(self.rows, "Cost of each operator", sortable=True)
        self.cut = Text("", "muted", wrap=True)
        self.cut.setContentsMargins(PADDING, 8, PADDING, 8)
        self.cut.setMinimumWidth(1)
        links = row(self.on_graph, self.budget, STRETCH, gap=16)
        top = column(
            self.summary, links, self.plot, self._legend, gap=4, margins=(PADDING, 12, PADDING, 6)
        )
        self.setLayout(column(top, self.table, self.cut, gap=0, grow=self.table))

        self.table.chosen.connect(document.selection.select)
        self.table.sort_changed.connect(self._show)
        self.table.selectionModel().currentRowChanged.connect(self._explain_cut)
        self.plot.picked.connect(self._pick)
        for signal in document.costs.changed, document.changed, document.selection.changed:
            signal.connect(self._show)

    def showEvent(self, event: QShowEvent) -> None:
        self._document.costs.want(self, True)
        self._show()

    def hideEvent(self, event: QHideEvent) -> None:
        self._document.costs.want(self, False)

    def _show(self) -> None:
        if not self.isVisible():
            return
        costs, key = self._document.costs, self._document.selection.key
        found = costs.breakdown
        arena = found.arena if found else None
        if found is not self._listed[0] or self.rows.sorted_by != self._listed[1]:
            self._listed = found, self.rows.sorted_by
            rows = list(found.operators.values()) if found else []
            self.rows.longest = max((each.share or 0 for each in rows), default=0) or 1
            self.rows.set_rows(self.rows.arranged(rows))
            self._running = (
                [found.operators[id] for id in arena.live_bytes] if found and arena else []
            )
        self.table.set_unused([] if arena else [LIVE])
        self.table.empty_text = costs.why_not or "Adding up the costs…"
        self.table.set_stale(costs.is_stale)
        self.table.follow(key)
        self.summary.setText(_summary(found, costs.is_stale) if found else "")
        for part in self.plot, self._legend:
            part.setVisible(arena is not None)
        if arena:
            marked = next((at for at, row in enumerate(self._running) if row.subject == key), None)
            live = list(arena.live_bytes.values())
            self.plot.show_arena(live, arena.persistent_bytes, arena.bytes, marked)
            self._legend.setText(_legend())
        self._explain_cut()

    def _explain_cut(self) -> None:
        at = self.table.currentIndex().row()
        words = self.rows.rows[at].cut if 0 <= at < len(self.rows.rows) else ""
        self.cut.setText(words)
        self.cut.setVisible(bool(words))

    def _pick(self, point: QPointF) -> None:
        at = round(point.x())
        if 0 <= at < len(self._running) and (subject := self._running[at].subject):
            self._document.selection.select(subject)

    def _ask_for_budget(self) -> None:
        self.budget_wanted.emit("max_arena" if self._running else "max_latency")


def _summary(found: Breakdown, stale: bool) -> str:
    tone = "muted" if stale else "text"
    time = f"The export takes about {text.number(found.time, 2)} times as long as its source."
    lines = [toned(time, tone, bold=True) + toned(f" {found.delegation}", tone)]
    if found.arena:
        lines.append(_about_arena(found.arena, found.source_arena, tone))
    return "<br>".join([*lines, toned(_ESTIMATED, "muted", pixels=11)])


def _about_arena(arena: Arena, source: Arena | None, tone: str) -> str:
    details = f" Its source needs {source.bytes:,}." if source else ""
    if arena.any_build_bytes != arena.bytes:
        details += f" Helium, DSP or reference kernels need up to {arena.any_build_bytes:,}."
    needed = f"It needs an arena of {arena.bytes:,} bytes."
    return toned(needed, tone, bold=True) + toned(details, tone)


def _legend() -> str:
    keys = {
        "■ ": ("accent_bars", "tensors and scratch, at each operator"),
        "■\N{NO-BREAK SPACE}": ("bars", "records and states"),
        "━ ": ("amber_bars", "the arena"),
    }
    return " &nbsp; ".join(toned(mark, tone) + words for mark, (tone, words) in keys.items())
