"""A warning or an error inside a dialog, with any buttons that act on it."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QWidget

from quantlens_gui.kit import markup
from quantlens_gui.kit.widgets import STRETCH, Glyph, Text, column, frame, row

_ICONS = {"error": "close-octagon", "amber": "alert"}
_MOST_CHARACTERS = 480


def note(tone: str, words: str, *buttons: QWidget) -> QWidget:
    label = Text(markup.shortened(words, _MOST_CHARACTERS), wrap=True)
    label.setMinimumWidth(1)
    label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    body = column(label, *(row(each, STRETCH) for each in buttons))
    glyph = column(Glyph(_ICONS[tone], tone), STRETCH)
    return frame(row(glyph, body, margins=(10, 8, 10, 8), grow=body), f"{tone} card")
