"""Makes the pictures in docs/images from the bundled example. Needs no display."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from PySide6.QtGui import QFont, QFontDatabase
from PySide6.QtWidgets import QApplication

from quantlens.recipe import Rule
from quantlens_gui.app import save_screenshot, scratch_window, settle
from quantlens_gui.startup import start_qt
from quantlens_gui.state.baseline import Against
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
        save_screenshot(window, window.document.workspace.writer, IMAGES / f"{name}.png")


def select(window: Window, name: str) -> None:
    window.document.selection.select(window.document.view.snapshot.find(name))


def clip(window: Window, name: str, bounds: str) -> None:
    rule = Rule.parse({"tensor": name, "range": bounds})
    window.document.edit(window.document.recipe.with_rule(rule))


def main() -> None:
    start_qt(offscreen=True)
    if FONT in QFontDatabase.families():
        QApplication.setFont(QFont(FONT))

    with picture("window") as window:
        select(window, "energy/log")
        clip(window, "signal", "-1.5, 1.5")

    with picture("tune", "dark") as window:
        select(window, "conv/output")
        clip(window, "signal", "-1.5, 1.5")
        clip(window, "conv/output", "auto, 4")
        window.document.compare_with(Against.SAVED)
        repair = window.workbench.explorer.repair
        window.workbench.explorer.show_page(repair)
        repair.show_part(repair.layers)

    with picture("fuse") as window:
        for fused in False, True:
            window.document.set("fuse_lstm", fused)
            settle(window)
        select(window, "signal")
        window.workbench.explorer.show_page(window.workbench.explorer.graph)
        window.workbench.changes.table.toggled.emit(0)

    with scratch_window() as window:
        window.files.open_example()
        settle(window)
        window.exporter.ask()
        settle(window)
        assert window.exporter.dialog
        save_screenshot(
            window.exporter.dialog, window.document.workspace.writer, IMAGES / "export.png"
        )


if __name__ == "__main__":
    main()
