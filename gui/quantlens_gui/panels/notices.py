"""The banners under the header: errors, missing ranges, and news. One for each topic."""

import traceback
from functools import partial

from PySide6.QtWidgets import QWidget

from quantlens.errors import QuantlensError
from quantlens.report.alerts import NoRanges
from quantlens_gui.commands import Commands
from quantlens_gui.kit.banner import Actions, Banner
from quantlens_gui.kit.widgets import column, copy_text
from quantlens_gui.state.document import Document

ERROR, RANGES, DATA = "error", "ranges", "data"
EXPORT, DISK, RECOVERY = "export", "disk", "recovery"


class Notices(QWidget):
    def __init__(self, document: Document, commands: Commands) -> None:
        super().__init__()
        self._document, self._commands = document, commands
        self.banners: dict[str, Banner] = {}
        self._box = column(gap=0)
        self.setLayout(self._box)
        document.failed.connect(self.show_error)
        document.opened.connect(lambda: self.clear(ERROR, RANGES, DATA, EXPORT, DISK))
        document.advanced.connect(lambda: self.clear(ERROR, EXPORT))
        document.changed.connect(self._show_ranges)
        document.changed.connect(self._show_data_warnings)

    def post(self, topic: str, tone: str, message: str, actions: Actions) -> None:
        self.clear(topic)
        self.banners[topic] = Banner(tone, message, actions)
        self._box.addWidget(self.banners[topic])

    def clear(self, *topics: str) -> None:
        for topic in self.banners.keys() & topics:
            banner = self.banners.pop(topic)
            banner.hide()
            banner.deleteLater()

    def show_error(self, error: BaseException) -> None:
        message = details = str(error)
        if not isinstance(error, QuantlensError):
            message = f"Quantlens hit a bug, and your tuning is safe. Please report it: {error!r}"
            details = "".join(traceback.format_exception(error))
        self.post(ERROR, "error", message, {"Copy details": partial(copy_text, details)})

    def _show_data_warnings(self) -> None:
        dataset = self._document.view.dataset
        message = "\n".join(dataset.warnings if dataset else ())
        if not message:
            self.clear(DATA)
        elif DATA not in self.banners or self.banners[DATA].message != message:
            self.post(DATA, "amber", message, {"Preview data…": self._commands.open_data.trigger})

    def _show_ranges(self) -> None:
        document = self._document
        lacking = isinstance(document.view.snapshot.obstacle, NoRanges)
        if not lacking or document.undecided:
            self.clear(RANGES)
        elif RANGES not in self.banners:
            name, mode = document.sources.model.name, document.view.snapshot.recipe.settings.mode
            self.post(
                RANGES,
                "amber",
                f"{name} stores no ranges for its activations, and {mode} needs them. Give it "
                "samples of its input, or use dynamic mode, which needs none.",
                {
                    "Choose data…": self._commands.open_data.trigger,
                    "Use dynamic mode": partial(document.set, "mode", "dynamic"),
                },
            )
