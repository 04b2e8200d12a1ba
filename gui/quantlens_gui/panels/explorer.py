"""The left panel: the tabs that look at the whole model."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction, QResizeEvent
from PySide6.QtWidgets import QStackedWidget, QTabBar, QWidget

from quantlens._util import text
from quantlens_gui.commands import TABS
from quantlens_gui.graph.panel import GraphPanel
from quantlens_gui.outputs.panel import OutputsPanel
from quantlens_gui.panels.cost import CostPanel
from quantlens_gui.panels.findings import FindingsPanel
from quantlens_gui.panels.operators import OperatorsPanel
from quantlens_gui.panels.recipes import RecipesPanel
from quantlens_gui.panels.repair import RepairPanel
from quantlens_gui.state.document import Document
from quantlens_gui.widgets.basic import (
    PADDING,
    STRETCH,
    ElidedText,
    bar,
    column,
    line,
    splitter,
    tool_button,
)
from quantlens_gui.widgets.focus import focus_panel

_LEAST_HEIGHT = 200


class Explorer(QWidget):
    def __init__(self, document: Document, widen: QAction) -> None:
        super().__init__()
        self._document = document
        self.operators, self.graph = OperatorsPanel(document), GraphPanel(document)
        self.repair, self.findings = RepairPanel(document), FindingsPanel(document)
        self.recipes, self.cost = RecipesPanel(document), CostPanel(document)
        self.outputs = OutputsPanel(document)
        self._wants_outputs_beneath = True
        self.tabs = QTabBar(drawBase=False, expanding=False, usesScrollButtons=False)
        self.tabs.setElideMode(Qt.TextElideMode.ElideNone)
        self._stack = QStackedWidget()
        # Otherwise its tallest page, with the outputs and a banner, would outgrow a small screen.
        self._stack.setMinimumHeight(_LEAST_HEIGHT)
        self.pages = (
            self.operators,
            self.graph,
            self.repair,
            self.findings,
            self.recipes,
            self.outputs,
            self.cost,
        )
        for title, page in zip(TABS, self.pages, strict=True):
            self.tabs.addTab(title)
            if page is not self.outputs:
                self._stack.addWidget(page)
        self.splitter = splitter(Qt.Orientation.Vertical, self._stack, self.outputs, 3, 2)
        self.tabs.currentChanged.connect(self._arrange)
        # After a click, the arrow keys are for the page. It is on show only a moment later.
        self.tabs.tabBarClicked.connect(self._focus_page, Qt.ConnectionType.QueuedConnection)
        document.edited.connect(self._arrange)
        self.repair.part_changed.connect(self._arrange)
        self._counts = ElidedText("", "muted")
        self.setLayout(
            column(
                bar(self.tabs, STRETCH, self._counts, tool_button(widen)),
                line(),
                self.splitter,
                gap=0,
                grow=self.splitter,
            )
        )
        document.changed.connect(self._show)
        self.findings.counted.connect(self._show_findings)
        self.cost.graph_wanted.connect(self._show_time_on_graph)
        self.cost.budget_wanted.connect(self._ask_for_budget)
        self._arrange()

    def show_page(self, page: QWidget) -> None:
        self.tabs.setCurrentIndex(self.pages.index(page))
        focus_panel(page)

    def show_outputs_beneath(self, is_wanted: bool) -> None:
        self._wants_outputs_beneath = is_wanted
        self._arrange()

    def show_skipped(self) -> None:
        self.show_page(self.operators)
        self.operators.show_skipped()

    def start_filter(self) -> None:
        self.show_page(self.operators)
        self.operators.search.setFocus()
        self.operators.search.selectAll()

    def start_repair(self) -> None:
        self.show_page(self.repair)
        self.repair.search.run()

    def name_recipe(self) -> None:
        self.show_page(self.recipes)
        self.recipes.ask_for_name()

    def _show_time_on_graph(self) -> None:
        self.show_page(self.graph)
        self.graph.colour_by_time()

    def _ask_for_budget(self, kind: str) -> None:
        self.show_page(self.recipes)
        self.recipes.budget.ask_for(kind)

    def resizeEvent(self, event: QResizeEvent) -> None:
        if self._document.is_open:
            self._show()

    def _focus_page(self) -> None:
        focus_panel(self.pages[self.tabs.currentIndex()])

    def _arrange(self) -> None:
        """The outputs have a tab of their own, and also stay in view while tensors are edited."""
        page, document = self.pages[self.tabs.currentIndex()], self._document
        has_data = document.is_open and any(document.sources.data_paths)
        shows_hurts = page is self.repair and not self.repair.hurts.isHidden()
        has_room = page is self.operators or shows_hurts
        shares = has_data and has_room and self._wants_outputs_beneath
        if page is not self.outputs:
            self._stack.setCurrentWidget(page)
        self._stack.setVisible(page is not self.outputs)
        self.outputs.set_compact(page is not self.outputs)
        self.outputs.setVisible(shares or page is self.outputs)

    def _show(self) -> None:
        graph = self._document.view.snapshot.graph
        counts = (
            text.count(len(graph.operators), "operator"),
            text.count(len(graph.tensors), "tensor"),
        )
        both, room = " · ".join(counts), self.width() - self.tabs.sizeHint().width() - 5 * PADDING
        width = self._counts.fontMetrics().horizontalAdvance
        self._counts.setText(next((each for each in (both, counts[0]) if width(each) <= room), ""))

    def _show_findings(self, count: int) -> None:
        at = self.pages.index(self.findings)
        self.tabs.setTabText(at, f"{TABS[at]} {count:,}" if count else TABS[at])
        self._show()
