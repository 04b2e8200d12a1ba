"""Runs `quantlens` with a script that plays the user. `window.py` starts it."""

import json
import os
import statistics
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from unittest import mock

from PySide6.QtCore import QEvent, QObject, QPoint, QPointF, QStandardPaths, Qt, QTimer
from PySide6.QtGui import QWheelEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QWidget

from benchmarks.window_events import LEFT, PLAIN, PRECISE, Hands, Script, click_row, enter, until
from benchmarks.window_jobs import Jobs
from quantlens.explain import hand_tuning
from quantlens_gui import launch
from quantlens_gui.startup import start_qt
from quantlens_gui.window import Window

_FRAME_MS = 16
_STEPS = 40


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


class User(Hands):
    def __init__(self, window: Window, pictures: Path | None) -> None:
        super().__init__(window, pictures)
        self.operators = self.explorer.operators
        self.drag_steps: list[float] = []

    def open(self) -> Script:
        table = self.operators.table
        painted = Paints(table.viewport(), lambda: bool(table.rows.rows))
        yield from until(lambda: painted.at)

    def interact(self) -> Script:
        yield from self.timed(
            {
                "opening and measuring": until(lambda: self.document.is_open),
                "scrolling": self._scroll(),
                "filtering": self._filter(),
                "selecting": self._select(),
                "dragging": self._drag(),
                "the graph": self._graph(),
                "all, while the error is measured": self._hurry(),
                "the costs": self._costs(),
                "what hurts": self._hurts(),
                "naming a recipe": self._name_recipe(),
                "setting the precision of half the model": self._set_half(),
            }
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
            QTest.mouseClick(self.operators.scopes[scope], LEFT)
            yield

    def _select(self) -> Script:
        table = self.operators.table
        table.scrollToBottom()
        yield
        for step in range(_STEPS // 2):
            QTest.mouseClick(table.viewport(), LEFT, PLAIN, QPoint(120, 10 + 24 * step))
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
        QTest.mousePress(plot.viewport(), LEFT, PLAIN, hand)
        for step in range(_STEPS):
            hand += QPoint(-3 if step < 0.6 * _STEPS else 3, 0)
            earlier, painted.at, start = document.view, None, time.perf_counter()
            QTest.mouseMove(plot.viewport(), hand)
            yield from until(lambda: painted.at)
            self.drag_steps.append((painted.at or start) - start)
        QTest.mouseRelease(plot.viewport(), LEFT, PLAIN, hand)

    def _graph(self) -> Script:
        explorer = self.window.workbench.explorer
        canvas = explorer.graph.canvas
        explorer.show_page(explorer.graph)
        yield from until(lambda: canvas.diagram)
        for step in range(_STEPS):
            _wheel(canvas, -120, Qt.KeyboardModifier.ControlModifier if step % 2 else PLAIN)
            yield
            QTest.keyClick(canvas, Qt.Key.Key_Down)
            yield
        yield from self._drag()
        yield from self.rest()
        explorer.show_page(self.operators)

    def _hurry(self) -> Script:
        """The same again, each straight after an edit, while its model is written and run."""
        measured = self.drag_steps.copy()
        for script in self._scroll(), self._filter(), self._select(), self._drag():
            QTest.keyClick(self.window, Qt.Key.Key_Z, Qt.KeyboardModifier.ControlModifier)
            QTest.keyClick(self.window, Qt.Key.Key_Y, Qt.KeyboardModifier.ControlModifier)
            yield from until(lambda: not self.document.analysis.about_to_evaluate)
            yield from script
        self.drag_steps = measured

    def _costs(self) -> Script:
        cost = self.explorer.cost
        self.explorer.show_page(cost)
        yield from self.rest()
        for column in range(len(cost.rows.columns)):
            cost.table.sort_by(column)
            yield
            yield from click_row(cost.table, len(cost.rows.rows) // 2)

    def _hurts(self) -> Script:
        self.explorer.show_page(self.explorer.repair)
        yield from self.rest()
        yield from click_row(self.explorer.repair.hurts.table, 0)

    def _name_recipe(self) -> Script:
        yield from self.press("Ctrl+K")
        yield from enter(self.explorer.recipes.name, "first")

    def _set_half(self) -> Script:
        self.explorer.show_page(self.operators)
        self.document.selection.select(self._activation())
        yield
        yield from self.press("Ctrl+Shift+A")
        yield from enter(self.window.workbench.inspector.group.precision.mode, "float")
        yield from self.rest()
        yield from self.press("Ctrl+Z")

    def _activation(self) -> str:
        """One whose range can be dragged, from the middle of the model."""
        snapshot = self.document.view.snapshot
        ids = list(snapshot.stats or ())
        return next(id for id in ids[len(ids) // 2 :] if not hand_tuning.range_lock(snapshot, id))


def _wheel(widget: QWidget, angle: int, modifier: Qt.KeyboardModifier = PLAIN) -> None:
    at, turn = QPointF(widget.rect().center()), QPoint(0, angle)
    buttons, phase = Qt.MouseButton.NoButton, Qt.ScrollPhase.NoScrollPhase
    event = QWheelEvent(at, widget.mapToGlobal(at), QPoint(), turn, buttons, modifier, phase, False)
    QApplication.sendEvent(widget, event)


def _play(name: str, folder: str, pictures: str, scratch: Path) -> None:
    """A job takes the folder of its files; any other script finds its model open."""
    window = next(each for each in QApplication.topLevelWidgets() if isinstance(each, Window))
    window.resize(Window.SIZE)
    window.activateWindow()
    window.document.failed.connect(_fail)
    player = (Jobs if folder else User)(window, Path(pictures) if pictures else None)
    script = getattr(player, name)(*([Path(folder), scratch] if folder else []))

    def step() -> None:
        try:
            next(script)
        except StopIteration:
            steps = getattr(player, "drag_steps", None)
            drag_step = statistics.median(steps) if steps else None
            figures = {"stalls": player.stalls, "drag_step": drag_step, "notes": player.notes}
            print(json.dumps(figures), flush=True)
            QApplication.exit()
        except Exception as error:
            _fail(error)
        else:
            frame.start()

    frame = QTimer(window, singleShot=True, interval=_FRAME_MS, timerType=PRECISE)
    frame.timeout.connect(step)
    step()


def _fail(error: Exception) -> None:
    """The window would show it in a banner, and the script would wait for ever."""
    traceback.print_exception(error)
    os._exit(1)


def main() -> None:
    """The arguments are the script, a job's folder, one for pictures, and those of `quantlens`."""
    name, folder, pictures = (sys.argv.pop(1) for _ in range(3))
    with (
        tempfile.TemporaryDirectory() as scratch,
        # This keeps it away from the user's own settings.
        mock.patch.object(QStandardPaths, "writableLocation", return_value=scratch),
    ):
        start_qt(offscreen=not pictures)
        QTimer.singleShot(0, lambda: _play(name, folder, pictures, Path(scratch)))
        launch.main()


if __name__ == "__main__":
    main()
