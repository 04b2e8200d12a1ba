from PySide6.QtCore import QObject, Signal


class Analysis(QObject):
    evaluated = Signal()
    layers = {}
    why_no_error = ""

    def __init__(self, parent, a, b):
        super().__init__(parent)

    def forget(self):
        pass

    def stop(self):
        pass

    def outdate(self, r):
        pass

    def start(self, p, s):
        pass
