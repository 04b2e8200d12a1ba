"""Running the window: for a user, or just long enough for a picture."""

import gc
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from PySide6.QtCore import QEventLoop, QStandardPaths, QTimer
from PySide6.QtWidgets import QApplication, QWidget

from quantlens.errors import JobError, QuantlensError
from quantlens.files import replacing
from quantlens.recipe import Recipe
from quantlens_gui.state.sources import Sources
from quantlens_gui.state.store import Store
from quantlens_gui.window import Window

# At Python's default of 5 ms, a busy worker starves painting: each call into a delegate waits.
_SWITCH_SECONDS = 0.0001
# A full collection stops every thread, and a large plan would set off several at the default.
_OBJECTS_BETWEEN_COLLECTIONS = 50_000
_CALM_ROUNDS = 4  # Nested layouts settle one level in each round of events.


def run_window(sources: Sources | None, recipe: Recipe) -> None:
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    QApplication.setApplicationName("Quantlens")
    folder = QStandardPaths.writableLocation(QStandardPaths.StandardLocation.AppConfigLocation)
    window = Window(Store(Path(folder)))
    sys.excepthook = lambda kind, error, trace: window.notices.show_error(error)
    # Leaving the loop asks no question; unsaved tuning stays behind for recovery.
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda *_: QApplication.exit())
    heartbeat = QTimer(window, interval=200)  # Python sees a signal only while it runs.
    heartbeat.timeout.connect(lambda: None)
    heartbeat.start()
    window.show()
    if sources:
        window.document.open(sources, recipe)
    try:
        QApplication.exec()
    finally:
        window.document.shut_down()


def take_screenshot(sources: Sources | None, recipe: Recipe, target: Path) -> None:
    failures: list[Exception] = []
    with scratch_window() as window:
        window.document.failed.connect(failures.append)
        if sources:
            window.document.open(sources, recipe)
        settle(window)
        if failures:
            raise failures[0] if isinstance(failures[0], QuantlensError) else JobError(failures[0])
        save_picture(window, target)


@contextmanager
def scratch_window() -> Iterator[Window]:
    """A window that neither reads nor writes the user's settings."""
    with tempfile.TemporaryDirectory() as folder:
        window = Window(Store(Path(folder)))
        window.resize(Window.SIZE)
        window.show()
        try:
            yield window
        finally:
            window.document.shut_down()
            window.store.close()
            window.hide()


def settle(window: Window) -> None:
    """Return once no work is left, not even what painting asks for."""
    calm = 0
    while calm < _CALM_ROUNDS:
        window.grab()
        QApplication.processEvents()
        calm += 1
        while window.document.busy or window.document.analysis.about_to_evaluate:
            calm = 0
            QApplication.processEvents(QEventLoop.ProcessEventsFlag.WaitForMoreEvents)


def save_picture(window: QWidget, target: Path) -> None:
    with replacing(target) as draft:
        if not window.grab().save(str(draft), "PNG"):
            raise JobError(f"Cannot write {target}. Choose another place or make room.")
