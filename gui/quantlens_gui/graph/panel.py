"""The graph of the export, coloured by precision, by error or by time."""

from functools import partial

from PySide6.QtGui import QHideEvent, QShowEvent
from PySide6.QtWidgets import QComboBox, QWidget

from quantlens.plan.decision import Layout
from quantlens_gui.graph.canvas import Canvas
from quantlens_gui.graph.colouring import BY_TIME, Colouring, colourings
from quantlens_gui.graph.diagram import Diagram, make_diagram
from quantlens_gui.state.document import Document
from quantlens_gui.state.jobs import Job
from quantlens_gui.state.stale_timer import StaleTimer
from quantlens_gui.widgets.basic import (
    PADDING,
    STRETCH,
    RichText,
    Text,
    button,
    column,
    icon_button,
    line,
    row,
)
from quantlens_gui.widgets.fields import Picker
from quantlens_gui.widgets.markup import toned

_ZOOM_TIP = "Zoom in (Ctrl and the wheel). A drag pans."


class GraphPanel(QWidget):
    def __init__(self, document: Document) -> None:
        super().__init__()
        self._document = document
        self._job = Job(document.scheduler, "Drawing the graph", quiet=True)
        self._drawn: tuple[Layout, int, frozenset[str]] | None = None
        self._opened: frozenset[str] = frozenset()  # The blocks that show their operators.
        self._stale_timer = StaleTimer(self)
        self.canvas = Canvas(
            lambda node: self._colouring.style(node), lambda node: self._colouring.explain(node)
        )
        self._colourings = colourings(document)
        self.colouring = Picker(list(self._colourings))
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
        self.reason = Text("", "muted", wrap=True)
        self.reason.setMinimumWidth(1)
        legend = column(self.reason, self._legend, gap=4, margins=(PADDING, 6, PADDING, 6))
        self.setLayout(column(tools, self.canvas, line(), legend, gap=0, grow=self.canvas))

        self.colouring.edited.connect(self._ask_for_figures)
        self.subgraph.activated.connect(self._draw)
        self.canvas.chosen.connect(document.selection.select)
        self.canvas.entered.connect(self._enter)
        self.canvas.opened.connect(self._open)
        document.opened.connect(self._forget)
        document.changed.connect(self._draw)
        document.selection.changed.connect(self._follow)
        document.selection.group_changed.connect(self._show_group)
        document.costs.changed.connect(self._recolour)
        for signal in document.evaluation.changed, document.planning.stale_timer.changed:
            signal.connect(self._recolour)
        self._stale_timer.changed.connect(self._recolour)

    @property
    def _colouring(self) -> Colouring:
        return self._colourings[self.colouring.value]

    def colour_by_time(self) -> None:
        self.colouring.show_value(BY_TIME)
        self._ask_for_figures()

    def showEvent(self, event: QShowEvent) -> None:
        self._ask_for_figures()
        self._draw()
        self._follow()

    def hideEvent(self, event: QHideEvent) -> None:
        self._ask_for_figures()

    def _ask_for_figures(self) -> None:
        for each in self._colourings.values():
            each.want(self.isVisible() and each is self._colouring)
        self._recolour()

    def _forget(self) -> None:
        self._drawn, self._opened = None, frozenset()
        self._show_group()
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
        self._recolour()

    def _follow(self) -> None:
        if not self.isVisible() or not (key := self._document.selection.key):
            return
        subgraphs = self._document.view.snapshot.graph.subgraphs
        for subgraph in subgraphs:
            if key in subgraph.tensors or key.startswith(f"{subgraph.index}#"):
                self._enter(subgraph.index)
        self.canvas.follow(key)
        self._recolour()

    def _show_group(self) -> None:
        self.canvas.group = self._document.selection.group
        self.canvas.update()

    def _recolour(self) -> None:
        if not self.isVisible():
            return
        colouring, canvas = self._colouring, self.canvas
        late = self._stale_timer.is_stale or self._document.planning.stale_timer.is_stale
        canvas.stale = late or colouring.is_stale
        swatches = (toned("■ ", tone) + toned(words, "muted") for words, tone in colouring.legend())
        stale = toned(" Stale.", "amber") if canvas.stale else ""
        self._legend.setText("&nbsp;&nbsp; ".join(swatches) + stale)
        node = (
            canvas.diagram.nodes[canvas.selected]
            if canvas.diagram and canvas.selected is not None
            else None
        )
        self.reason.setText(colouring.explain(node) if node else "")
        self.reason.setVisible(bool(self.reason.text()))
        canvas.update()
