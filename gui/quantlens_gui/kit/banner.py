"""A message across the window, with what can be done about it. Never modal."""

from collections.abc import Callable, Mapping

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFrame

from quantlens_gui.kit import markup
from quantlens_gui.kit.widgets import PADDING, Glyph, Text, button, icon_button, row

Actions = Mapping[str, Callable[[], object]]

_ICONS = {"error": "close-octagon", "amber": "alert", "accent": "check-circle"}
_MOST_LINES, _MOST_CHARACTERS = 6, 900


class Banner(QFrame):
    def __init__(self, tone: str, message: str, actions: Actions) -> None:
        super().__init__()
        self.message = message
        lines = message.splitlines()
        shown = "\n".join([*lines[:_MOST_LINES], *["…"] * (len(lines) > _MOST_LINES)])
        words = Text(markup.shortened(shown, _MOST_CHARACTERS), wrap=True)
        words.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        words.setMinimumWidth(1)
        self.buttons = {label: button(label, act) for label, act in actions.items()}
        close = icon_button("close", "Dismiss", self.hide)
        layout = row(
            *(Glyph(_ICONS[tone], tone, 18), words, *self.buttons.values(), close),
            margins=(PADDING, 7, 10, 7),
            grow=words,
        )
        self.setProperty("look", f"{tone} banner")
        self.setLayout(layout)
