"""Messages with buttons that act on them: a banner across the window, or a note in a dialog."""

from collections.abc import Callable, Mapping

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFrame, QWidget

from quantlens_gui.widgets import markup
from quantlens_gui.widgets.basic import (
    PADDING,
    STRETCH,
    Icon,
    Text,
    button,
    column,
    frame,
    icon_button,
    row,
)

Actions = Mapping[str, Callable[[], object]]

_ICONS = {"error": "close-octagon", "amber": "alert", "accent": "check-circle"}
_BANNER_LINES, _BANNER_CHARACTERS, _NOTE_CHARACTERS = 6, 900, 480


class Banner(QFrame):
    def __init__(self, tone: str, message: str, actions: Actions) -> None:
        super().__init__()
        self.message = message
        lines = message.splitlines()
        if len(lines) > _BANNER_LINES:
            lines[_BANNER_LINES:] = ["…"]
        words = _selectable("\n".join(lines), _BANNER_CHARACTERS)
        self.buttons = {label: button(label, act) for label, act in actions.items()}
        close = icon_button("close", "Dismiss", self.hide)
        layout = row(
            *(Icon(_ICONS[tone], tone, 18), words, *self.buttons.values(), close),
            margins=(PADDING, 7, 10, 7),
            grow=words,
        )
        self.setProperty("look", f"{tone} banner")
        self.setLayout(layout)


def note(tone: str, words: str, *buttons: QWidget) -> QWidget:
    body = column(_selectable(words, _NOTE_CHARACTERS), *(row(each, STRETCH) for each in buttons))
    glyph = column(Icon(_ICONS[tone], tone), STRETCH)
    return frame(row(glyph, body, margins=(10, 8, 10, 8), grow=body), f"{tone} card")


def _selectable(words: str, most: int) -> Text:
    label = Text(markup.shortened(words, most), wrap=True)
    label.setMinimumWidth(1)
    label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    return label
