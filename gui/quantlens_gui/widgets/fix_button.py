"""The button for a fix, with its label on the left and its effect on the right."""

from collections.abc import Callable

from PySide6.QtCore import QSize, Qt
from PySide6.QtWidgets import QPushButton, QSizePolicy

from quantlens_gui.widgets.basic import Text, row


class FixButton(QPushButton):
    def __init__(self, label: str, effect: str, act: Callable[[], object], first: bool) -> None:
        super().__init__()
        self.setProperty("look", "primary" if first else "")
        self.setAccessibleName(label)
        self.setAccessibleDescription(effect)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        words = Text(label, wrap=True)
        words.setMinimumWidth(1)
        outcome = Text(effect.replace(" · ", "\n"), "caption")
        outcome.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self._box = row(words, outcome, gap=12, margins=(10, 3, 10, 3), grow=words)
        self.setLayout(self._box)
        self.clicked.connect(lambda: act())

    def sizeHint(self) -> QSize:
        return self._box.sizeHint()
