"""Runs the window, for a user or for a screenshot."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from PySide6.QtCore import QEventLoop, QStandardPaths, QTimer
from PySide6.QtWidgets import QApplication, QWidget

from quantlens._util.errors import Cancelled, JobError
from quantlens._util.files import Writer
from quantlens._util.temporary import private_folder
from quantlens.cli.group import STOPPED, on_stop_signals
from quantlens.recipe import Recipe
from quantlens_gui.garbage_collector import GarbageCollector
from quantlens_gui.state.sources import Sources
from quantlens_gui.state.store import Store
from quantlens_gui.window import Window

# At Python's default of 5 ms, a busy worker starves painting: each call into a delegate waits.
_SWITCH_SECONDS = 0.0001
_IDLE_ROUNDS = 4  # Nested layouts settle one level in each round of events.


def run_window(sources: Sources | None, recipe: Recipe) -> None:
    QApplication.setApplicationName("Quantlens")
    folder = QStandardPaths.writableLocation(QStandardPaths.StandardLocation.AppConfigLocation)
    window = Window(Store(Path(folder)))
    # Leaving the loop asks no question; unsaved tuning stays behind for recovery. It goes by a
    # timer since `exit` does nothing before the loop has begun.
    on_stop_signals(partial(QTimer.singleShot, 0, QApplication.exit))
    _configure_python(window, window.notices.show_error)
    window.fill_small_screen()
    with _shown(window):
        if sources and (sources, recipe) == (Sources(sources.model), Recipe()):
            window.files.open(sources)  # With the data that it had last time.
        elif sources:
            window.document.open(sources, recipe)
        QApplication.exec()


def take_screenshot(sources: Sources | None, recipe: Recipe, target: Path) -> None:
    failures: list[BaseException] = []
    on_stop_signals(partial(failures.append, Cancelled(STOPPED)))
    with scratch_window() as window:
        _configure_python(window, failures.append)
        window.document.failed.connect(failures.append)
        if sources:
            window.document.open(sources, recipe)
        settle(window, failures)
        writer = window.document.workspace.writer if sources else Writer(())
        save_screenshot(window, writer, target)


@contextmanager
def scratch_window() -> Iterator[Window]:
    """A window that neither reads nor writes the user's settings."""
    with private_folder() as folder:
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
        sys.excepthook = sys.__excepthook__  # There is no window left to show a bug in.
        window.document.shut_down()
        window.store.close()
        window.hide()


def _configure_python(window: Window, bug: Callable[[BaseException], object]) -> None:
    """Set Python up for Qt's event loop, through which no exception can pass."""
    sys.excepthook = lambda kind, error, trace: bug(error)
    sys.setswitchinterval(_SWITCH_SECONDS)
    # Its ticks also let Python see a signal, which it does only while it runs.
    GarbageCollector(window, lambda: window.document.busy)


def settle(window: Window, failures: Sequence[BaseException] = ()) -> None:
    """Return once no work is left, not even what painting asks for; or raise the first failure."""
    idle_rounds = 0
    while idle_rounds < _IDLE_ROUNDS and not failures:
        window.grab()
        QApplication.processEvents()
        idle_rounds += 1
        while (window.document.busy or window.document.analysis.about_to_evaluate) and not failures:
            idle_rounds = 0
            QApplication.processEvents(QEventLoop.ProcessEventsFlag.WaitForMoreEvents)
    if failures:
        raise failures[0]


def save_screenshot(window: QWidget, writer: Writer, target: Path) -> None:
    with writer.replacing(target) as draft:
        if not window.grab().save(str(draft), "PNG"):
            raise JobError(f"Cannot write {target}. Choose another place or make room.")
