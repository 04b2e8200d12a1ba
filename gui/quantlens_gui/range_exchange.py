"""Importing and exporting ranges: from the file dialog to the banner with the result."""

from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QFileDialog, QWidget

from quantlens._util import text
from quantlens._util.progress import Progress
from quantlens.range_files import Imported, UnknownTensors, import_ranges, save_ranges
from quantlens.recipe import Recipe
from quantlens.workspace import Snapshot, Workspace
from quantlens_gui.files import Files
from quantlens_gui.panels.notices import ERROR, EXPORT, Notices
from quantlens_gui.state.document import Document

_READ = "Ranges (*.json *.encodings);;All files (*)"
_FORMS = {
    "Names with their min and max (*.json)": "plain",
    "For litert-quantizer (*.json)": "litert-quantizer",
    "For ONNX Runtime (*.json)": "onnxruntime",
    "For AIMET (*.json *.encodings)": "aimet",
}


class RangeExchange:
    def __init__(self, window: QWidget, document: Document, files: Files, notices: Notices) -> None:
        self._window, self._document, self._files, self._notices = window, document, files, notices

    def ask_to_import(self) -> None:
        if path := self._files.ask_to_open("Import ranges", _READ):
            self.import_from(path)

    def import_from(self, path: Path, skip_unknown: bool = False) -> None:
        recipe = self._document.recipe

        def read(
            workspace: Workspace, _: Snapshot, progress: Progress
        ) -> Imported | UnknownTensors:
            try:
                return import_ranges(workspace, recipe, path, skip_unknown, progress)
            except UnknownTensors as error:
                return error

        self._notices.clear(ERROR)
        self._document.run(
            "Importing ranges", read, partial(self._take, path, skip_unknown, recipe)
        )

    def ask_to_export(self) -> None:
        suggestion = str(self._files.beside_model(".ranges.json"))
        name, kind = QFileDialog.getSaveFileName(
            self._window, "Export ranges", suggestion, ";;".join(_FORMS)
        )
        if not name:
            return
        path, form = Path(name), _FORMS.get(kind, "plain")

        def write(workspace: Workspace, snapshot: Snapshot, progress: Progress) -> str:
            count = save_ranges(workspace, snapshot, path, form, progress)
            return f"Wrote {text.count(count, 'range')} to {path.name}."

        announce = partial(self._notices.post, EXPORT, "accent", actions={})
        self._document.run("Exporting ranges", write, announce, writes=True)

    def _take(
        self, path: Path, skip_unknown: bool, recipe: Recipe, answer: Imported | UnknownTensors
    ) -> None:
        if isinstance(answer, UnknownTensors):
            actions = {"Import the others": partial(self.import_from, path, True)}
            self._notices.post(ERROR, "error", str(answer), actions)
        elif self._document.recipe != recipe:  # An edit made meanwhile must not be lost.
            self.import_from(path, skip_unknown)
        else:
            self._document.edit(answer.recipe)
            message = " ".join(answer.sentences)
            self._notices.post(EXPORT, "accent", message, {"Undo": self._document.undo})
