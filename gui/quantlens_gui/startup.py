"""Starting Qt, and saying what is missing where it would abort or fail to import."""

import ctypes
import os
import re
import sys
from pathlib import Path
from typing import NoReturn

from quantlens._util.errors import JobError
from quantlens.cli.group import EXIT_FAILED
from quantlens.cli.output import complain

# What Qt's wheel takes from the system, with its package on Debian and Ubuntu. The first table is
# needed to import Qt at all, and the second to reach an X display.
QT_LIBRARIES = {
    "libEGL.so.1": "libegl1",
    "libGL.so.1": "libgl1",
    "libX11.so.6": "libx11-6",
    "libxkbcommon.so.0": "libxkbcommon0",
    "libdbus-1.so.3": "libdbus-1-3",
    "libfontconfig.so.1": "libfontconfig1",
    "libfreetype.so.6": "libfreetype6",
    "libglib-2.0.so.0": "libglib2.0-0",
}
X_LIBRARIES = {
    "libX11-xcb.so.1": "libx11-xcb1",
    "libxkbcommon-x11.so.0": "libxkbcommon-x11-0",
    "libxcb-cursor.so.0": "libxcb-cursor0",
    "libxcb-icccm.so.4": "libxcb-icccm4",
    "libxcb-image.so.0": "libxcb-image0",
    "libxcb-keysyms.so.1": "libxcb-keysyms1",
    "libxcb-randr.so.0": "libxcb-randr0",
    "libxcb-render.so.0": "libxcb-render0",
    "libxcb-render-util.so.0": "libxcb-render-util0",
    "libxcb-shape.so.0": "libxcb-shape0",
    "libxcb-shm.so.0": "libxcb-shm0",
    "libxcb-sync.so.1": "libxcb-sync1",
    "libxcb-util.so.1": "libxcb-util1",
    "libxcb-xfixes.so.0": "libxcb-xfixes0",
    "libxcb-xkb.so.1": "libxcb-xkb1",
}
_WITHOUT_WINDOW = "`quantlens quantize`, `inspect` and `explain` work without the window."


def start_qt(offscreen: bool) -> None:
    """Make the QApplication."""
    try:
        from PySide6 import QtCore, QtWidgets
    except ImportError as error:
        raise JobError(missing_libraries(str(error))) from error
    if QtWidgets.QApplication.instance():
        return

    def on_message(kind: QtCore.QtMsgType, context: object, message: str) -> None:
        # Qt's own hints are dropped: they blame xcb-cursor whatever the cause.
        if kind == QtCore.QtMsgType.QtFatalMsg:
            plugins = QtCore.QLibraryInfo.path(QtCore.QLibraryInfo.LibraryPath.PluginsPath)
            exit_now(_why_no_platform(Path(plugins)) if sys.platform == "linux" else message)

    QtCore.qInstallMessageHandler(on_message)
    QtWidgets.QApplication(["quantlens", "-platform", "offscreen"] if offscreen else ["quantlens"])
    if not offscreen:  # That platform warns of each window feature that it lacks.
        QtCore.qInstallMessageHandler(None)


def missing_libraries(error: str) -> str:
    """The loader names only the first that it lacks, so the others are tried too."""
    known = QT_LIBRARIES | X_LIBRARIES
    if not (named := re.search(r"(lib[\w.+-]+\.so[\d.]*): ", error)):
        return f"Qt cannot be loaded: {error}. Reinstall PySide6-Essentials. {_WITHOUT_WINDOW}"
    missing = [name for name in known if name == named[1] or _load_error(name)]
    if not missing:
        return f"Qt cannot be loaded: {error}. Install that library. {_WITHOUT_WINDOW}"
    return (
        f"The window needs system libraries that are missing: {', '.join(missing)}. "
        "On Debian or Ubuntu, install them with:\n"
        f"  sudo apt-get install {' '.join(known[name] for name in missing)}\n{_WITHOUT_WINDOW}"
    )


def _why_no_platform(plugins: Path) -> str:
    display = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    if display and (error := _load_error(str(plugins / "platforms" / "libqxcb.so"))):
        return missing_libraries(error)
    if platform := os.environ.get("QT_QPA_PLATFORM"):
        cause = f"Qt finds no display for QT_QPA_PLATFORM={platform}"
    else:
        cause = f"The display {display} does not answer" if display else "There is no display"
    return (
        f"{cause}, so the window cannot open. Run this on a desktop or through `ssh -X`, or "
        f"save a picture of the window by adding:\n  --screenshot window.png\n{_WITHOUT_WINDOW}"
    )


def _load_error(library: str) -> str | None:
    try:
        ctypes.CDLL(library)
    except OSError as error:
        return str(error)
    return None


def exit_now(message: str) -> NoReturn:
    """While Qt starts, an exception or a return from a fatal message would abort the process."""
    complain("error", message)
    os._exit(EXIT_FAILED)
