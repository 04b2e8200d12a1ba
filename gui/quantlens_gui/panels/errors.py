from PySide6.QtWidgets import QWidget


class ErrorsPanel(QWidget):
    def __init__(self, d):
        super().__init__()
