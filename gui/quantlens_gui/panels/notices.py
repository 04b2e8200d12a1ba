"""The banners under the header: errors, missing ranges, a changed model, and so on."""

import traceback
from functools import partial

from PySide6.QtCore import QFileSystemWatcher
from PySide6.QtWidgets import QWidget

from quantlens._util.errors import InputError, QuantlensError
from quantlens.workspace.obstacles import NoRanges
from quantlens_gui.commands import Commands
from quantlens_gui.state.document import Document
from quantlens_gui.widgets.banner import Actions, Banner
from quantlens_gui.widgets.basic import column, copy_text

ERROR, RANGES, DATA = "error", "ranges", "data"
EXPORT, DISK, RECOVERY = "export", "disk", "recovery"
_CANCELLED = "Writing was cancelled. Any earlier file of that name stays as it was."


class Notices(QWidget):
    def __init__(self, document: Document, commands: Commands) -> None:
        super().__init__()
        self._document, self._commands = document, commands
        self.banners: dict[str, Banner] = {}
        self._box = column(gap=0)
        self.setLayout(self._box)
        document.failed.connect(self.show_error)
        # An export may end while the next model is being read, and its message must stay.
        document.opening.connect(lambda: self.clear(ERROR, EXPORT))
        document.opened.connect(lambda: self.clear(RANGES, DATA, DISK))
        document.stepped.connect(lambda: self.clear(ERROR, EXPORT))
        document.writing_cancelled.connect(partial(self.post, EXPORT, "amber", _CANCELLED, {}))
        document.changed.connect(self._show_ranges)
        document.changed.connect(self._show_data_warnings)
        self._watcher = QFileSystemWatcher(self)
        self._watcher.fileChanged.connect(self._check_model)
        document.opened.connect(self._watch_model)
        document.failed.connect(self._check_model)  # A network drive notifies no watcher.

    def post(self, topic: str, tone: str, message: str, actions: Actions) -> None:
        """Replaces the topic's previous banner."""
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
        # Where measuring was stopped, there are samples already, and the status bar offers Resume.
        if not lacking or document.is_plan_pending or document.view.snapshot.pending:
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

    def _watch_model(self) -> None:
        if watched := self._watcher.files():
            self._watcher.removePaths(watched)
        self._watcher.addPath(str(self._document.sources.model_file))
        self._check_model()  # It may have changed again while it was being read.

    def _check_model(self) -> None:
        if not self._document.is_open:
            return
        source = self._document.view.snapshot.source.source
        assert source is not None
        try:
            source.open().close()
        except InputError:
            message = f"{source.path.name} has changed on disk."
            self.post(DISK, "amber", message, {"Reload, keeping the recipe": self._document.reload})
