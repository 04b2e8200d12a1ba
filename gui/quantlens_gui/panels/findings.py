from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget


class FindingsPanel(QWidget):
    counted = Signal(int)

    def __init__(self, d):
        super().__init__()
