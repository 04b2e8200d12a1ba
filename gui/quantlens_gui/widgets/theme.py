"""Colours, fonts and icons. A tone is the name of a colour in the theme's colours.toml."""

import tomllib
from functools import cache
from string import Template
from typing import cast

import qtawesome
from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QAction, QColor, QFont, QIcon, QPalette, QPixmap
from PySide6.QtWidgets import QAbstractButton, QApplication, QWidget

from quantlens_resources import FOLDER

CHOICES = ("system", "light", "dark")

_THEMES = FOLDER / "themes"
_COLOURS = tomllib.loads((_THEMES / "colours.toml").read_text(encoding="utf-8"))
_ROLES = {
    "panel": ("Window", "Base", "Button", "ToolTipBase"),
    "band": ("AlternateBase",),
    "text": ("WindowText", "Text", "ButtonText", "ToolTipText", "HighlightedText"),
    "muted": ("PlaceholderText",),
    "selected": ("Highlight",),
    "accent": ("Link", "LinkVisited", "Accent"),
}
_scheme = ""


def apply(choice: str) -> None:
    """Style the whole application. Rich text holds its colours, so it must be built again."""
    global _scheme
    app = cast(QApplication, QApplication.instance())
    system = "dark" if app.styleHints().colorScheme() == Qt.ColorScheme.Dark else "light"
    scheme = choice if choice in _COLOURS else system
    if scheme == _scheme:
        return
    if not _scheme:
        app.setStyle("Fusion")
        app.setFont(font(13))
    _scheme = scheme
    palette = QPalette(colour("panel"))
    for tone, roles in _ROLES.items():
        for role in roles:
            palette.setColor(QPalette.ColorRole[role], colour(tone))
    for role in _ROLES["text"]:
        palette.setColor(QPalette.ColorGroup.Disabled, QPalette.ColorRole[role], colour("disabled"))
    app.setPalette(palette)
    sheet = Template((_THEMES / "window.qss").read_text(encoding="utf-8"))
    app.setStyleSheet(sheet.substitute(_COLOURS[scheme], folder=_THEMES.as_posix(), scheme=scheme))
    for widget in app.allWidgets():
        for owner in widget, *QWidget.actions(widget):
            if isinstance(owner, QAbstractButton | QAction) and owner.property("glyph"):
                set_icon(owner, *owner.property("glyph"))


def colour(tone: str, alpha: int = 255) -> QColor:
    """Shared, so copy it before changing it."""
    return _colour(tone, alpha, _scheme)


@cache
def _colour(tone: str, alpha: int, scheme: str) -> QColor:
    result = QColor(_COLOURS[scheme][tone])
    result.setAlpha(alpha)
    return result


@cache
def font(pixels: int, bold: bool = False) -> QFont:
    result = QApplication.font()
    result.setPixelSize(pixels)
    result.setWeight(QFont.Weight.DemiBold if bold else QFont.Weight.Normal)
    result.setFeature(QFont.Tag("tnum"), 1)  # Digits of one width, so that columns line up.
    result.setFeature(QFont.Tag("calt"), 0)  # Some fonts would draw int16x8 with a times sign.
    return result


def icon(name: str, tone: str = "muted") -> QIcon:
    tints = {"color": colour(tone), "color_disabled": colour("border")}
    return cast(QIcon, qtawesome.icon(f"mdi6.{name}", **tints))


def set_icon(owner: QAbstractButton | QAction, name: str, tone: str = "muted") -> None:
    """An icon that is tinted again when the theme changes."""
    owner.setProperty("glyph", [name, tone])
    owner.setIcon(icon(name, tone))


def pixmap(name: str, tone: str, size: int, ratio: float) -> QPixmap:
    return _pixmap(name, tone, size, ratio, _scheme)


@cache
def _pixmap(name: str, tone: str, size: int, ratio: float, scheme: str) -> QPixmap:
    return icon(name, tone).pixmap(QSize(size, size), ratio)
