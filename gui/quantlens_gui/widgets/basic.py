"""Small widgets and layouts, with the window's spacing."""

from collections.abc import Callable, Iterable
from typing import TypeVar
from urllib.parse import unquote

from PySide6.QtCore import QSize, Qt, Signal
from PySide6.QtGui import QAction, QPainter, QPaintEvent
from PySide6.QtWidgets import (
    QApplication,
    QBoxLayout,
    QFrame,
    QHBoxLayout,
    QLabel,
    QLayout,
    QPushButton,
    QScrollArea,
    QSplitter,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from quantlens_gui.widgets import markup, theme

PADDING, GAP, BAR_HEIGHT = 16, 8, 40
STRETCH = None

Item = QWidget | QLayout | int | None  # A number is a space, and STRETCH takes what is left.
Margins = tuple[int, int, int, int]
Box = TypeVar("Box", bound=QBoxLayout)

_NONE = (0, 0, 0, 0)


class Text(QLabel):
    """Plain text, whatever it holds."""

    def __init__(self, text: str = "", look: str = "", wrap: bool = False) -> None:
        super().__init__(text, textFormat=Qt.TextFormat.PlainText, wordWrap=wrap)
        self.setProperty("look", look)


class ElidedText(Text):
    """One line of text that is elided when there is no room."""

    def minimumSizeHint(self) -> QSize:
        return QSize(20, super().minimumSizeHint().height())

    def paintEvent(self, event: QPaintEvent) -> None:
        shown = self.fontMetrics().elidedText(
            self.text(), Qt.TextElideMode.ElideRight, self.width() + 1
        )
        QPainter(self).drawText(self.rect(), Qt.AlignmentFlag.AlignVCenter, shown)


class RichText(QLabel):
    """Text made by `markup`. Tab and Enter reach its links."""

    followed = Signal(str)

    def __init__(self, html: str = "", look: str = "", wrap: bool = True) -> None:
        super().__init__(textFormat=Qt.TextFormat.RichText, wordWrap=wrap)
        self.setProperty("look", look)
        self.setMinimumWidth(1 if wrap else 0)  # Otherwise one long name would widen its panel.
        self.linkActivated.connect(self._follow)
        self.setText(html)

    def setText(self, html: str) -> None:
        super().setText(html)
        flags = Qt.TextInteractionFlag
        links = flags.LinksAccessibleByMouse | flags.LinksAccessibleByKeyboard
        self.setTextInteractionFlags(links if "<a " in html else flags.NoTextInteraction)

    def _follow(self, target: str) -> None:
        self.followed.emit(unquote(target))


class Icon(QWidget):
    def __init__(self, name: str = "", tone: str = "muted", size: int = 16) -> None:
        super().__init__()
        self.setFixedSize(size, size + 2)
        self._name, self._tone = name, tone

    def set(self, name: str, tone: str) -> None:
        if (name, tone) != (self._name, self._tone):
            self._name, self._tone = name, tone
            self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        if self._name:
            picture = theme.pixmap(self._name, self._tone, self.width(), self.devicePixelRatioF())
            QPainter(self).drawPixmap(0, 1, picture)


def button(
    text: str,
    act: Callable[[], object] | None = None,
    look: str = "",
    icon: str = "",
    tip: str = "",
) -> QPushButton:
    result = QPushButton(markup.caption(text), autoDefault=False)
    result.setProperty("look", look)
    result.setToolTip(markup.tooltip(tip))
    result.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    if icon:
        theme.set_icon(result, icon, "on_accent" if look == "primary" else "muted")
    if look == "link":
        result.setCursor(Qt.CursorShape.PointingHandCursor)
    if act:
        result.clicked.connect(lambda: act())
    return result


def icon_button(icon: str, tip: str, act: Callable[[], object]) -> QToolButton:
    result = QToolButton()
    theme.set_icon(result, icon)
    result.setToolTip(markup.tooltip(tip))
    result.setAccessibleName(tip)
    result.clicked.connect(lambda: act())
    return result


def tool_button(action: QAction) -> QToolButton:
    result = QToolButton()
    result.setDefaultAction(action)
    return result


def row(*items: Item, gap: int = GAP, margins: Margins = _NONE, grow: Item = None) -> QHBoxLayout:
    return _filled(QHBoxLayout(), items, gap, margins, grow)


def column(
    *items: Item, gap: int = GAP, margins: Margins = _NONE, grow: Item = None
) -> QVBoxLayout:
    return _filled(QVBoxLayout(), items, gap, margins, grow)


def _filled(box: Box, items: Iterable[Item], gap: int, margins: Margins, grow: Item) -> Box:
    """`grow` is the item that takes the spare room."""
    box.setSpacing(gap)
    box.setContentsMargins(*margins)
    for item in items:
        if isinstance(item, QWidget):
            box.addWidget(item, int(item is grow))
        elif isinstance(item, QLayout):
            box.addLayout(item, int(item is grow))
        elif item is STRETCH:
            box.addStretch(1)
        else:
            box.addSpacing(item)
    return box


def frame(layout: QLayout, look: str = "") -> QFrame:
    result = QFrame()
    result.setProperty("look", look)
    result.setLayout(layout)
    return result


def set_look(widget: QWidget, look: str) -> None:
    """For a widget that is on show: the stylesheet does not notice by itself."""
    if widget.property("look") != look:
        widget.setProperty("look", look)
        widget.style().polish(widget)


def bar(*items: Item, left: int = PADDING) -> QFrame:
    """The strip at the top of a panel."""
    result = frame(row(*items, margins=(left, 0, PADDING, 0)))
    result.setFixedHeight(BAR_HEIGHT)
    return result


def line(vertical: bool = False) -> QFrame:
    result = QFrame()
    result.setProperty("look", "line")
    if vertical:
        result.setFixedWidth(1)
    else:
        result.setFixedHeight(1)
    return result


def scrolling(layout: QLayout) -> QScrollArea:
    area = QScrollArea(widgetResizable=True)
    area.setWidget(frame(layout))
    area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    return area


def splitter(
    orientation: Qt.Orientation, first: QWidget, second: QWidget, *stretches: int
) -> QSplitter:
    result = QSplitter(orientation, handleWidth=1, childrenCollapsible=False)
    for at, (widget, stretch) in enumerate(zip((first, second), stretches, strict=True)):
        result.addWidget(widget)
        result.setStretchFactor(at, stretch)
    return result


class WidgetList(QWidget):
    """A column of widgets, which `fill` replaces."""

    def __init__(self, gap: int = GAP) -> None:
        super().__init__()
        self._box = column(gap=gap)
        self._held: list[QWidget] = []
        self.setLayout(self._box)

    def fill(self, widgets: Iterable[QWidget]) -> None:
        for old in self._held:
            self._box.removeWidget(old)
            old.hide()
            old.deleteLater()
        self._held = list(widgets)
        for new in self._held:
            self._box.addWidget(new)
            new.show()
        self.setVisible(bool(self._held))


def copy_text(text: str) -> None:
    QApplication.clipboard().setText(text)
