"""Every action can be reached without a mouse."""

from collections import Counter

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeySequence
from PySide6.QtTest import QTest
from PySide6.QtWidgets import (
    QAbstractButton,
    QApplication,
    QComboBox,
    QLineEdit,
    QMenu,
    QTabBar,
    QWidget,
)

from quantlens_gui.app import settle
from quantlens_gui.outputs.canvas import DrawingCanvas
from quantlens_gui.widgets.basic import RichText
from quantlens_gui.widgets.table import Table

CONTROLS = QAbstractButton | QComboBox | QLineEdit | QTabBar | Table | DrawingCanvas


def unreachable(window):
    """The controls on show that Tab never stops at."""
    window.activateWindow()
    QApplication.processEvents()
    wanted = {
        each
        for each in window.findChildren(QWidget)
        if isinstance(each, CONTROLS) or (isinstance(each, RichText) and "<a " in each.text())
        if each.isVisible() and each.isEnabled() and each.window() is window
        if not isinstance(each.parent(), QLineEdit)  # Its own button, which clears it.
    }
    assert wanted
    for _ in range(4 * len(wanted)):
        QTest.keyClick(window.focusWidget() or window, Qt.Key.Key_Tab)
        wanted.discard(window.focusWidget())
    # Tab stops at one of a group of choices, and the arrow keys go to the others.
    missed = (each for each in wanted if not (isinstance(each, QAbstractButton) and each.group()))
    return [
        f"{type(each).__name__} {each.accessibleName() or each.property('text')}" for each in missed
    ]


def test_each_command_has_keys_of_its_own(user):
    menus = [action.menu() for action in user.window.menuBar().actions()]
    shortcuts = Counter()
    for menu in user.window.menuBar(), *menus:
        actions = [each for each in QWidget.actions(menu) if not each.isSeparator()]
        letters = [QKeySequence.mnemonic(each.text()).toString() for each in actions]
        assert [key for key, count in Counter(filter(None, letters)).items() if count > 1] == []
        for action, letter in zip(actions, letters, strict=True):
            assert letter or action.shortcuts(), action.text()
            shortcuts.update(each.toString() for each in action.shortcuts())
    assert max(shortcuts.values()) == 1


def test_tab_reaches_every_control_of_every_page_and_dialog(user):
    assert unreachable(user.window) == []
    user.click(user.window.welcome.example)
    user.select("signal")
    user.type(user.inspector.tensor.range.bounds[1], "1.5")
    explorer = user.workbench.explorer
    for action, page in zip(user.window.commands.tabs, explorer.pages, strict=True):
        user.press(action.shortcut().toString())
        if page is explorer.outputs:
            user.click(page.task.more)
        settle(user.window)
        assert page.isVisible() and unreachable(user.window) == []

    for action in user.window.commands.open_data, user.window.commands.export:
        user.press(action.shortcut().toString())
        dialog = QApplication.activeModalWidget()
        assert unreachable(dialog) == []
        QTest.keyClick(dialog, Qt.Key.Key_Escape)
        assert QApplication.activeModalWidget() is None

    offered = {
        action for menu in user.window.menuBar().findChildren(QMenu) for action in menu.actions()
    }
    assert {
        each for each in user.workbench.context_menu.actions() if not each.isSeparator()
    } <= offered


def test_a_table_is_sorted_from_the_keyboard(user, classifier):
    user.drop(classifier[0])
    table, orders = user.workbench.changes.table, []
    table.setFocus()
    for _ in range(2 * len(table.rows.columns) + 1):
        user.press("Ctrl+T")
        orders.append(table.rows.sorted_by)
    assert orders[:3] == [(0, True), (0, False), (1, True)] and orders[-1] is None
