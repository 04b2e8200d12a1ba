"""The left panel: the tabs that look at the whole model."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QStackedWidget, QTabBar, QWidget

from quantlens._util import text
from quantlens_gui.commands import TABS
from quantlens_gui.graph.panel import GraphPanel
from quantlens_gui.panels.budget import BudgetPanel
from quantlens_gui.panels.errors import ErrorsPanel
from quantlens_gui.panels.findings import FindingsPanel
from quantlens_gui.panels.operators import OperatorsPanel
from quantlens_gui.state.document import Document
from quantlens_gui.widgets.basic import PADDING, STRETCH, ElidedText, bar, column, line


class Explorer(QWidget):
    def __init__(self, document: Document) -> None:
        super().__init__()
        self._document = document
        self.operators, self.graph = OperatorsPanel(document), GraphPanel(document)
        self.errors, self.findings = ErrorsPanel(document), FindingsPanel(document)
        self.budget = BudgetPanel(document)
        self.tabs = QTabBar(drawBase=False, expanding=False, usesScrollButtons=False)
        self.tabs.setElideMode(Qt.TextElideMode.ElideNone)
        stack = QStackedWidget()
        self.pages = self.operators, self.graph, self.errors, self.findings, self.budget
        for title, page in zip(TABS, self.pages, strict=True):
            self.tabs.addTab(title)
            stack.addWidget(page)
        self.tabs.currentChanged.connect(stack.setCurrentIndex)
        self._counts = ElidedText("", "muted")
        self.setLayout(column(bar(self.tabs, STRETCH, self._counts), line(), stack, gap=0))
        document.changed.connect(self._show)
        self.findings.counted.connect(self._show_findings)

    def show_page(self, page: QWidget) -> None:
        self.tabs.setCurrentIndex(self.pages.index(page))
        page.setFocus()

    def show_skipped(self) -> None:
        self.show_page(self.operators)
        self.operators.show_skipped()

    def start_filter(self) -> None:
        self.show_page(self.operators)
        self.operators.search.setFocus()
        self.operators.search.selectAll()

    def resizeEvent(self, event: QResizeEvent) -> None:
        if self._document.is_open:
            self._show()

    def _show(self) -> None:
        graph = self._document.view.snapshot.graph
        counts = (
            text.count(len(graph.operators), "operator"),
            text.count(len(graph.tensors), "tensor"),
        )
        both, room = " · ".join(counts), self.width() - self.tabs.sizeHint().width() - 3 * PADDING
        fits = self._counts.fontMetrics().horizontalAdvance(both) <= room
        self._counts.setText(both if fits else counts[0])

    def _show_findings(self, count: int) -> None:
        at = self.pages.index(self.findings)
        self.tabs.setTabText(at, f"{TABS[at]} {count:,}" if count else TABS[at])
