"""Runs `quantlens` with a script that plays the user. `window.py` starts it.

A script is a generator that yields whenever the program's own event loop should have a frame.
"""

import json
import os
import statistics
import sys
import time
import traceback
from collections.abc import Callable, Iterator

from PySide6.QtCore import QEvent, QObject, QPoint, QPointF, QStandardPaths, Qt, QTimer
from PySide6.QtGui import QWheelEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QWidget

from quantlens.explain import hand_tuning
from quantlens_gui import launch
from quantlens_gui.startup import start_qt
from quantlens_gui.window import Window

Script = Iterator[None]

_FRAME_MS, _PULSE_MS = 16, 4
_STEPS = 40
_LEFT, _PLAIN = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier
_PRECISE = Qt.TimerType.PreciseTimer


class Pulse(QTimer):
    """A stall is the time between two beats, so it includes every wait for the GIL."""

    def __init__(self) -> None:
        super().__init__(interval=_PULSE_MS, timerType=_PRECISE)
        self.longest, self._last = 0.0, time.perf_counter()
        self.timeout.connect(self._beat)
        self.start()

    def _beat(self) -> None:
        now = time.perf_counter()
        self.longest, self._last = max(self.longest, now - self._last), now


class Paints(QObject):
    """When a widget was last painted, and all that is painted with it."""

    def __init__(self, widget: QWidget, counts: Callable[[], bool]) -> None:
        super().__init__()
        self.at: float | None = None
        self._counts = counts
        widget.installEventFilter(self)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Paint and self._counts():
            QTimer.singleShot(0, self._note)
        return False

    def _note(self) -> None:
        self.at = self.at or time.perf_counter()


class User:
    def __init__(self, window: Window) -> None:
        self.window, self.document = window, window.document
        self.operators = window.workbench.explorer.operators
        self.drag_steps: list[float] = []

    def open(self) -> Script:
        table = self.operators.table
        painted = Paints(table.viewport(), lambda: bool(table.rows.rows))
        yield from _until(lambda: painted.at)
        print(json.dumps("usable"), flush=True)

    def interact(self) -> Script:
        stalls = {}
        yield from _until(lambda: self.document.is_open)
        yield from self._rest()
        for name, script in {
            "scrolling": self._scroll(),
            "filtering": self._filter(),
            "selecting": self._select(),
            "dragging": self._drag(),
            "the graph": self._graph(),
            "all, while the error is measured": self._hurry(),
        }.items():
            pulse = Pulse()
            yield from script
            yield from self._rest()
            stalls[name] = pulse.longest
        figures = {"stalls": stalls, "drag_step": statistics.median(self.drag_steps)}
        print(json.dumps(figures), flush=True)

    def leave(self) -> None:
        while self.document.history.can_undo:
            self.document.undo()
        self.window.close()

    def _rest(self) -> Script:
        yield
        yield from _until(
            lambda: not self.document.busy and not self.document.analysis.about_to_evaluate
        )

    def _scroll(self) -> Script:
        table = self.operators.table
        for step in range(_STEPS):
            _wheel(table.viewport(), -120)
            yield
            bar = table.verticalScrollBar()
            bar.setSliderPosition(bar.maximum() * step // _STEPS)
            yield

    def _filter(self) -> Script:
        search, name = self.operators.search, self.document.view.full_name(self._activation())
        for words in name, "weights 1", "channel":
            for letter in words:
                QTest.keyClicks(search, letter)
                yield
            while search.text():
                QTest.keyClick(search, Qt.Key.Key_Backspace)
                yield
        for scope in "Skipped", "Changed", "All":
            QTest.mouseClick(self.operators.scopes[scope], _LEFT)
            yield

    def _select(self) -> Script:
        table = self.operators.table
        table.scrollToBottom()
        yield
        for step in range(_STEPS // 2):
            QTest.mouseClick(table.viewport(), _LEFT, _PLAIN, QPoint(120, 10 + 24 * step))
            yield
            QTest.keyClick(table, Qt.Key.Key_Up if step % 2 else Qt.Key.Key_PageUp)
            yield

    def _drag(self) -> Script:
        """Each step waits for the diff of the one before."""
        document, plot = self.document, self.window.workbench.inspector.tensor.histogram
        document.selection.select(self._activation())
        yield
        earlier = document.view
        painted = Paints(
            self.window.workbench.changes.table.viewport(),
            lambda: document.view.snapshot.recipe != earlier.snapshot.recipe,
        )
        assert plot.picture.kept
        hand = QPoint(round(plot.pixel_of(plot.picture.kept.high)), plot.height() // 2)
        QTest.mousePress(plot.viewport(), _LEFT, _PLAIN, hand)
        for step in range(_STEPS):
            hand += QPoint(-3 if step < 0.6 * _STEPS else 3, 0)
            earlier, painted.at, start = document.view, None, time.perf_counter()
            QTest.mouseMove(plot.viewport(), hand)
            yield from _until(lambda: painted.at)
            self.drag_steps.append((painted.at or start) - start)
        QTest.mouseRelease(plot.viewport(), _LEFT, _PLAIN, hand)

    def _graph(self) -> Script:
        explorer = self.window.workbench.explorer
        canvas = explorer.graph.canvas
        explorer.show_page(explorer.graph)
        yield from _until(lambda: canvas.diagram)
        for step in range(_STEPS):
            _wheel(canvas, -120, Qt.KeyboardModifier.ControlModifier if step % 2 else _PLAIN)
            yield
            QTest.keyClick(canvas, Qt.Key.Key_Down)
            yield
        yield from self._drag()
        yield from self._rest()
        explorer.show_page(self.operators)

    def _hurry(self) -> Script:
        """The same again, each straight after an edit, while its model is written and run."""
        measured = self.drag_steps.copy()
        for script in self._scroll(), self._filter(), self._select(), self._drag():
            QTest.keyClick(self.window, Qt.Key.Key_Z, Qt.KeyboardModifier.ControlModifier)
            QTest.keyClick(self.window, Qt.Key.Key_Y, Qt.KeyboardModifier.ControlModifier)
            yield from _until(lambda: not self.document.analysis.about_to_evaluate)
            yield from script
        self.drag_steps = measured

    def _activation(self) -> str:
        """One whose range can be dragged, from the middle of the model."""
        snapshot = self.document.view.snapshot
        ids = list(snapshot.stats or ())
        return next(id for id in ids[len(ids) // 2 :] if not hand_tuning.range_lock(snapshot, id))


def _until(condition: Callable[[], object]) -> Script:
    while not condition():
        yield


def _wheel(widget: QWidget, angle: int, modifier: Qt.KeyboardModifier = _PLAIN) -> None:
    at, turn = QPointF(widget.rect().center()), QPoint(0, angle)
    buttons, phase = Qt.MouseButton.NoButton, Qt.ScrollPhase.NoScrollPhase
    event = QWheelEvent(at, widget.mapToGlobal(at), QPoint(), turn, buttons, modifier, phase, False)
    QApplication.sendEvent(widget, event)


def _play(name: str) -> None:
    window = next(each for each in QApplication.topLevelWidgets() if isinstance(each, Window))
    window.resize(Window.SIZE)
    window.activateWindow()
    window.document.failed.connect(_fail)
    user = User(window)
    script = getattr(user, name)()

    def step() -> None:
        try:
            next(script)
        except StopIteration:
            user.leave()
        except Exception as error:
            _fail(error)
        else:
            frame.start()

    frame = QTimer(window, singleShot=True, interval=_FRAME_MS, timerType=_PRECISE)
    frame.timeout.connect(step)
    step()


def _fail(error: Exception) -> None:
    """The window would show it in a banner, and the script would wait for ever."""
    traceback.print_exception(error)
    os._exit(1)


if __name__ == "__main__":
    script_name = sys.argv.pop(1)
    QStandardPaths.setTestModeEnabled(True)  # Keeps it away from the user's own settings.
    start_qt(offscreen=True)
    QTimer.singleShot(0, lambda: _play(script_name))
    launch.main()
