"""Makes the pictures in docs/images from the bundled example. Needs no display."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from PySide6.QtGui import QFont, QFontDatabase
from PySide6.QtWidgets import QApplication

from quantlens.recipe import Recipe, Rule
from quantlens_gui.app import save_picture, scratch_window, settle
from quantlens_gui.startup import start_qt
from quantlens_gui.window import Window

IMAGES = Path(__file__).parent / "images"
FONT = "Inter"  # Where it is installed.


@contextmanager
def picture(name: str, theme: str = "light") -> Iterator[Window]:
    with scratch_window() as window:
        window.set_theme(theme)
        window.files.open_example()
        settle(window)
        yield window
        settle(window)
        save_picture(window, IMAGES / f"{name}.png")


def select(window: Window, name: str) -> None:
    window.document.focus.select(window.document.view.snapshot.find(name))


def main() -> None:
    start_qt(offscreen=True)
    if FONT in QFontDatabase.families():
        QApplication.setFont(QFont(FONT))

    with picture("window") as window:
        select(window, "signal")
        window.document.edit(Recipe(rules=(Rule.parse({"tensor": "signal", "range": "auto,8"}),)))


if __name__ == "__main__":
    main()
