"""The Repair tab: the search, what hurts the task, and the error of each layer."""

from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QButtonGroup, QPushButton, QStackedWidget, QWidget

from quantlens_gui.panels.hurts import HurtsPanel
from quantlens_gui.panels.layers import LayersPanel
from quantlens_gui.panels.search_card import SearchCard
from quantlens_gui.state.document import Document
from quantlens_gui.widgets.basic import STRETCH, button, column, row


class RepairPanel(QWidget):
    part_changed = Signal()

    def __init__(self, document: Document) -> None:
        super().__init__()
        self.search = SearchCard(document)
        self.hurts, self.layers = HurtsPanel(document), LayersPanel(document)
        self._stack, group = QStackedWidget(), QButtonGroup(self)
        self.chips: dict[QWidget, QPushButton] = {}
        for title, page in ("What hurts", self.hurts), ("Error of each layer", self.layers):
            self._stack.addWidget(page)
            chip = self.chips[page] = button(title, look="chip")
            chip.setCheckable(True)
            chip.clicked.connect(partial(self.show_part, page))
            group.addButton(chip)
        chips = row(*self.chips.values(), STRETCH, gap=2)
        top = column(self.search, chips, gap=6, margins=(12, 10, 12, 2))
        self.setLayout(column(top, self._stack, gap=0, grow=self._stack))
        self.show_part(self.hurts)

    def show_part(self, page: QWidget) -> None:
        self.chips[page].setChecked(True)
        self._stack.setCurrentWidget(page)
        self.part_changed.emit()
