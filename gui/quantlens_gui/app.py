"""Running the window: for a user, or just long enough for a picture."""

import gc
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from pyqtgraph.util.garbage_collector import GarbageCollector
from PySide6.QtCore import QEventLoop, QStandardPaths, QTimer
from PySide6.QtWidgets import QApplication, QWidget

from quantlens.cli.group import STOPPED, on_stop_signals
from quantlens.errors import Cancelled, JobError
from quantlens.files import replacing
from quantlens.recipe import Recipe
from quantlens.temporary import temporary_folder
from quantlens_gui.state.sources import Sources
from quantlens_gui.state.store import Store
from quantlens_gui.window import Window

# At Python's default of 5 ms, a busy worker starves painting: each call into a delegate waits.
_SWITCH_SECONDS = 0.0001
# A full collection stops every thread, and a large plan would set off several at the default.
_OBJECTS_BETWEEN_COLLECTIONS = 50_000
_SECONDS_BETWEEN_CHECKS = 0.2
_CALM_ROUNDS = 4  # Nested layouts settle one level in each round of events.


def run_window(sources: Sources | None, recipe: Recipe) -> None:
    QApplication.setApplicationName("Quantlens")
    folder = QStandardPaths.writableLocation(QStandardPaths.StandardLocation.AppConfigLocation)
    window = Window(Store(Path(folder)))
    # Leaving the loop asks no question; unsaved tuning stays behind for recovery. It goes by a
    # timer since `exit` does nothing before the loop has begun.
    stop = partial(QTimer.singleShot, 0, QApplication.exit)
    with _hosting(stop, window.notices.show_error), _shown(window):
        if sources:
            window.document.open(sources, recipe)
        QApplication.exec()


def take_screenshot(sources: Sources | None, recipe: Recipe, target: Path) -> None:
    failures: list[BaseException] = []
    stop = partial(failures.append, Cancelled(STOPPED))
    with _hosting(stop, failures.append), scratch_window() as window:
        window.document.failed.connect(failures.append)
        if sources:
            window.document.open(sources, recipe)
        settle(window, failures)
        save_picture(window, target)


@contextmanager
def scratch_window() -> Iterator[Window]:
    """A window that neither reads nor writes the user's settings."""
    with temporary_folder(Path(tempfile.gettempdir())) as folder:
        window = Window(Store(folder))
        window.resize(Window.SIZE)
        with _shown(window):
            yield window


@contextmanager
def _shown(window: Window) -> Iterator[None]:
    try:
        window.show()
        yield
    finally:
        window.document.shut_down()
        window.store.close()
        window.hide()


@contextmanager
def _hosting(stop: Callable[[], object], bug: Callable[[BaseException], object]) -> Iterator[None]:
    """Fit Python to Qt's event loop, through which no exception can pass."""
    on_stop_signals(stop)
    sys.excepthook = lambda kind, error, trace: bug(error)
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    # Python collects on any thread, but a Qt object must die on its own. The timer also lets
    # Python see a signal, which it does only while it runs.
    collector = GarbageCollector(_SECONDS_BETWEEN_CHECKS)
    try:
        yield
    finally:
        collector.timer.stop()
        gc.enable()
        sys.excepthook = sys.__excepthook__


def settle(window: Window, failures: Sequence[BaseException] = ()) -> None:
    """Return once no work is left, not even what painting asks for; or raise the first failure."""
    calm = 0
    while calm < _CALM_ROUNDS and not failures:
        window.grab()
        QApplication.processEvents()
        calm += 1
        while (window.document.busy or window.document.analysis.about_to_evaluate) and not failures:
            calm = 0
            QApplication.processEvents(QEventLoop.ProcessEventsFlag.WaitForMoreEvents)
    if failures:
        raise failures[0]


def save_picture(window: QWidget, target: Path) -> None:
    with replacing(target) as draft:
        if not window.grab().save(str(draft), "PNG"):
            raise JobError(f"Cannot write {target}. Choose another place or make room.")
