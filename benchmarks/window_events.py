"""What the window's scripts share: waiting, mouse and key events, and timing stalls.

A script is a generator that yields whenever the program's own event loop should have a frame.
"""

import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from unittest import mock

from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QKeySequence
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QComboBox, QFileDialog, QLineEdit, QWidget

from quantlens_gui.widgets.table import Table
from quantlens_gui.window import Window

Script = Iterator[None]

LEFT, PLAIN = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier
PRECISE = Qt.TimerType.PreciseTimer
_PULSE_MS = 4
_PICTURE_SIZES = (1366, 768), (1920, 1080)


class Pulse(QTimer):
    """A stall is the time between two beats, so it includes every wait for the GIL or a core."""

    def __init__(self) -> None:
        super().__init__(interval=_PULSE_MS, timerType=PRECISE)
        self.longest = self.longest_work = 0.0  # The second is the UI thread's own CPU time.
        self._last = time.perf_counter(), time.thread_time()
        self.timeout.connect(self._beat)
        self.start()

    def _beat(self) -> None:
        before, self._last = self._last, (time.perf_counter(), time.thread_time())
        self.longest = max(self.longest, self._last[0] - before[0])
        self.longest_work = max(self.longest_work, self._last[1] - before[1])


class Hands:
    def __init__(self, window: Window, pictures: Path | None) -> None:
        self.window, self.document, self._pictures = window, window.document, pictures
        self.explorer = window.workbench.explorer
        self.stalls: dict[str, tuple[float, float]] = {}
        self.notes: list[str] = []  # What the window said on the way.

    def timed(self, steps: dict[str, Script]) -> Script:
        """Each step lasts until the work that it started is done."""
        for number, (name, script) in enumerate(steps.items(), start=1):
            print(f"{name}…", file=sys.stderr, flush=True)
            pulse = Pulse()
            yield from script
            yield from self.rest()
            pulse.stop()
            self.stalls[name] = pulse.longest, pulse.longest_work
            if self._pictures:
                yield from self._photograph(self._pictures / f"{number:02} {name}")

    def rest(self) -> Script:
        document = self.document
        for _ in range(3):  # Painting may ask for more work.
            yield
            yield from until(lambda: not document.busy and not document.analysis.about_to_evaluate)

    def press(self, keys: str) -> Script:
        self.window.activateWindow()  # A display may have no window manager to do it.
        yield from until(self.window.isActiveWindow)
        QTest.keySequence(QApplication.focusWidget() or self.window, QKeySequence(keys))
        yield

    def _photograph(self, stem: Path) -> Script:
        stem.parent.mkdir(parents=True, exist_ok=True)
        for theme, (width, height) in zip(("dark", "light"), _PICTURE_SIZES[::-1], strict=True):
            self.window.set_theme(theme)
            self.window.resize(width, height)
            yield from self.rest()
            shown = QApplication.activeModalWidget() or self.window
            shown.grab().save(f"{stem} {theme} {width}.png")


def until(condition: Callable[[], object]) -> Script:
    while not condition():
        yield


def click(widget: QWidget) -> Script:
    assert widget.isVisible() and widget.isEnabled()
    QTest.mouseClick(widget, LEFT, PLAIN, widget.rect().center())
    yield


def click_row(table: Table, at: int, modifier: Qt.KeyboardModifier = PLAIN) -> Script:
    index = table.rows.index(at, 0)
    table.scrollTo(index)
    QTest.mouseClick(table.viewport(), LEFT, modifier, table.visualRect(index).center())
    yield


def enter(editor: QLineEdit | QComboBox, words: str) -> Script:
    """Type into a field, or choose from a list."""
    if isinstance(editor, QComboBox):
        at = editor.findText(words)
        assert at >= 0
        editor.setCurrentIndex(at)
        editor.activated.emit(at)
    else:
        editor.setFocus()
        editor.selectAll()
        for letter in words:
            QTest.keyClicks(editor, letter)
            yield
        QTest.keyClick(editor, Qt.Key.Key_Return)
    yield


def will_choose(path: Path) -> None:
    """The answer to the system's next file dialog."""
    for name in "getOpenFileName", "getSaveFileName":
        mock.patch.object(QFileDialog, name, return_value=(str(path), "")).start()
    mock.patch.object(QFileDialog, "getExistingDirectory", return_value=str(path)).start()
