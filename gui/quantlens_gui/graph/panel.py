"""The graph of the export, coloured by precision or by error."""

from functools import partial

from PySide6.QtGui import QColor, QHideEvent, QShowEvent
from PySide6.QtWidgets import QComboBox, QWidget

from quantlens._util import text
from quantlens.plan.decision import Layout
from quantlens_gui.graph.canvas import Canvas
from quantlens_gui.graph.diagram import Diagram, Node, make_diagram
from quantlens_gui.state.document import Document
from quantlens_gui.state.jobs import Job
from quantlens_gui.state.stale_timer import StaleTimer
from quantlens_gui.widgets import theme
from quantlens_gui.widgets.basic import (
    PADDING,
    STRETCH,
    RichText,
    button,
    column,
    icon_button,
    line,
    row,
)
from quantlens_gui.widgets.fields import Picker
from quantlens_gui.widgets.markup import toned

BY_PRECISION, BY_OWN_ERROR, BY_BUILT_UP = "Precision", "Own error", "Built-up error"

_TONES = {"float": "amber_bars", "conversion": "bars", "edge": "bars", "unchanged": "bars"}
_ZOOM_TIP = "Zoom in (Ctrl and the wheel). A drag pans."
_GOOD_DB, _BAD_DB = 45.0, 10.0


class GraphPanel(QWidget):
    def __init__(self, document: Document) -> None:
        super().__init__()
        self._document = document
        self._job = Job(document.scheduler, "Drawing the graph", quiet=True)
        self._drawn: tuple[Layout, int, frozenset[str]] | None = None
        self._opened: frozenset[str] = frozenset()  # The blocks that show their operators.
        self._stale_timer = StaleTimer(self)
        self.canvas = Canvas(self._style)
        self.colouring = Picker([BY_PRECISION, BY_OWN_ERROR, BY_BUILT_UP])
        self.colouring.setAccessibleName("Colour by")
        self.subgraph = QComboBox()
        self.subgraph.setAccessibleName("Subgraph")
        self.subgraph.setMaximumWidth(200)
        self.blocks = button("Blocks", self._toggle_blocks, "chip")
        self.blocks.setCheckable(True)
        self.blocks.setToolTip("Draw each block as one node.")
        self._legend = RichText(look="caption")
        tools = row(
            *(self.colouring, self.subgraph, self.blocks, STRETCH),
            icon_button("magnify-minus-outline", "Zoom out", partial(self.canvas.zoom_by, 0.8)),
            icon_button("magnify-plus-outline", _ZOOM_TIP, partial(self.canvas.zoom_by, 1.25)),
            icon_button("fit-to-screen-outline", "Zoom to fit", self.canvas.fit),
            gap=4,
            margins=(PADDING, 10, 10, 8),
        )
        legend = row(self._legend, margins=(PADDING, 6, PADDING, 6))
        self.setLayout(column(tools, self.canvas, line(), legend, gap=0, grow=self.canvas))
        self.setFocusProxy(self.canvas)

        self.colouring.edited.connect(self._ask_for_errors)
        self.subgraph.activated.connect(self._draw)
        self.canvas.chosen.connect(document.selection.select)
        self.canvas.entered.connect(self._enter)
        self.canvas.opened.connect(self._open)
        document.opened.connect(self._forget)
        document.changed.connect(self._draw)
        document.selection.changed.connect(self._follow)
        for signal in document.evaluation.changed, document.planning.stale_timer.changed:
            signal.connect(self._recolour)
        self._stale_timer.changed.connect(self._recolour)

    def showEvent(self, event: QShowEvent) -> None:
        self._ask_for_errors()
        self._draw()
        self._follow()

    def hideEvent(self, event: QHideEvent) -> None:
        self._document.evaluation.want_layers(self, False)

    def _ask_for_errors(self) -> None:
        self._document.evaluation.want_layers(self, self.colouring.value != BY_PRECISION)
        self._recolour()

    def _forget(self) -> None:
        self._drawn, self._opened = None, frozenset()
        self.subgraph.clear()
        self.canvas.show_diagram(None)

    def _open(self, block: str) -> None:
        self._opened |= {block}
        self._draw()

    def _toggle_blocks(self) -> None:
        self._opened = frozenset(() if self._opened else self._document.view.outline.blocks)
        self._draw()

    def _enter(self, subgraph: int) -> None:
        self.subgraph.setCurrentIndex(subgraph)
        self._draw()

    def _draw(self) -> None:
        if not self.isVisible():
            return
        snapshot = self._document.view.snapshot
        subgraphs = snapshot.graph.subgraphs
        if self.subgraph.count() != len(subgraphs):
            self.subgraph.clear()
            self.subgraph.addItems(
                [f"{each.index}: {each.name or 'subgraph'}" for each in subgraphs]
            )
        self.subgraph.setVisible(len(subgraphs) > 1)
        self.blocks.setVisible(bool(self._document.view.outline.blocks))
        self.blocks.setChecked(not self._opened)
        index, plan = self.subgraph.currentIndex(), snapshot.plan
        wanted = plan.layout, index, self._opened  # Most range edits leave the picture as it is.
        if wanted != self._drawn and not self._document.view.is_placeholder:
            self._drawn = wanted
            self._stale_timer.begin()
            work = partial(make_diagram, snapshot, index, self._opened, self.canvas.diagram)
            self._job.start(work, self._take)

    def _take(self, diagram: Diagram) -> None:
        self._stale_timer.end()
        self.canvas.show_diagram(diagram)
        self.canvas.follow(self._document.selection.key)

    def _follow(self) -> None:
        if not self.isVisible() or not (key := self._document.selection.key):
            return
        subgraphs = self._document.view.snapshot.graph.subgraphs
        for subgraph in subgraphs:
            if key in subgraph.tensors or key.startswith(f"{subgraph.index}#"):
                self._enter(subgraph.index)
        self.canvas.follow(key)

    def _recolour(self) -> None:
        evaluation, by_precision = self._document.evaluation, self.colouring.value == BY_PRECISION
        late = self._stale_timer.is_stale or self._document.planning.stale_timer.is_stale
        shows_old_errors = bool(evaluation.layers) and evaluation.layers_stale and not by_precision
        self.canvas.stale = late or shows_old_errors
        if by_precision:
            keys = {"integer": "accent_bars", "hybrid": "hybrid", "left in float": "amber_bars"}
            keys["by design; conversions dashed"] = "bars"
        elif evaluation.layers:
            keys = {
                f"{_GOOD_DB:.0f} dB or more": "accent_bars",
                f"{_BAD_DB:.0f} or less": "amber_bars",
            }
            keys["not measured"] = "bars"
        else:
            keys = {evaluation.why_not or "Measuring each layer…": "bars"}
        swatches = (toned("■ ", tone) + toned(words, "muted") for words, tone in keys.items())
        stale = toned(" Stale.", "amber") if self.canvas.stale else ""
        self._legend.setText("&nbsp;&nbsp; ".join(swatches) + stale)
        self.canvas.update()

    def _style(self, node: Node) -> tuple[QColor, int, str]:
        if self.colouring.value == BY_PRECISION:
            tone = "hybrid" if node.kind == "hybrid" else _TONES.get(node.kind, "accent_bars")
            return theme.colour(tone), 16 if tone == "bars" else 56, node.detail
        layers = self._document.evaluation.layers
        errors = next((layers[id] for id in node.tensors if id in layers), None)
        own = self.colouring.value == BY_OWN_ERROR
        error = None if errors is None else errors.own if own else errors.total
        if error is None:
            return theme.colour("bars"), 16, node.detail
        badness = min(max((_GOOD_DB - error) / (_GOOD_DB - _BAD_DB), 0), 1)
        colour = theme.colour("amber_bars" if badness > 0.5 else "accent_bars")
        strength = round(20 + 200 * abs(badness - 0.5) ** 1.5 * (2 if badness > 0.5 else 1))
        return colour, strength, text.decibels(error)
