"""Giving the focus to a panel."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QWidget

_IS_MAIN = "is_main_view"


def mark_as_main(view: QWidget) -> None:
    """Not as its panel's focus proxy, with which Tab would skip the controls before the view."""
    view.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
    view.setProperty(_IS_MAIN, True)


def focus_panel(panel: QWidget) -> None:
    """Its main view takes the focus, or else its first control."""
    able = [
        each
        for each in panel.findChildren(QWidget)
        if each.isVisibleTo(panel) and each.isEnabled()
        if each.focusPolicy() & Qt.FocusPolicy.TabFocus
    ]
    if first := next((each for each in able if each.property(_IS_MAIN)), next(iter(able), None)):
        first.setFocus(Qt.FocusReason.TabFocusReason)
