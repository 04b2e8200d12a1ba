"""Makes the pictures in docs/images from the bundled examples. Needs no display."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from PySide6.QtGui import QFont, QFontDatabase
from PySide6.QtWidgets import QApplication, QWidget

from quantlens.recipe import Rule
from quantlens_gui.app import save_screenshot, scratch_window, settle
from quantlens_gui.startup import start_qt
from quantlens_gui.state.baseline import Against
from quantlens_gui.window import Window

IMAGES = Path(__file__).parent / "images"
FONT = "Inter"  # Where it is installed.


def save(window: Window, name: str, part: QWidget | None = None) -> None:
    settle(window)
    save_screenshot(part or window, window.document.workspace.writer, IMAGES / f"{name}.png")


@contextmanager
def picture(name: str, theme: str = "light") -> Iterator[Window]:
    with scratch_window() as window:
        window.set_theme(theme)
        window.files.open_example()
        settle(window)
        yield window
        save(window, name)


def select(window: Window, name: str) -> None:
    window.document.selection.select(window.document.view.snapshot.find(name))


def clip(window: Window, name: str, bounds: str) -> None:
    rule = Rule.parse({"tensor": name, "range": bounds})
    window.document.edit(window.document.recipe.with_rule(rule))


def detector_pictures() -> None:
    """The guide's first job."""
    with scratch_window() as window:
        document, explorer = window.document, window.workbench.explorer
        window.files.open_detector()
        settle(window)
        dialog = window.files.choose_data()
        save(window, "data", dialog)
        dialog.reject()

        explorer.show_page(explorer.repair)
        settle(window)
        document.selection.select(
            next(each.id for each in document.hurts.ranked if each.cause == "rounding")
        )
        explorer.outputs.go_to(0)
        save(window, "window")

        explorer.start_repair()
        settle(window)
        window.set_theme("dark")
        explorer.show_page(explorer.outputs)
        save(window, "repair")

        window.set_theme("light")
        window.exporter.ask()
        settle(window)
        save(window, "export", window.exporter.dialog)


def main() -> None:
    start_qt(offscreen=True)
    if FONT in QFontDatabase.families():
        QApplication.setFont(QFont(FONT))

    detector_pictures()

    with picture("skipped") as window:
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


if __name__ == "__main__":
    main()
