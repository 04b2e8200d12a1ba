"""Export, reports and the command line: from the dialog to the banner with the result."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QWidget

from quantlens import text
from quantlens.export import Exported
from quantlens.plan.decision import FLOAT_KERNEL
from quantlens.report import Snapshot
from quantlens.task import Task
from quantlens.workspace import Workspace
from quantlens_gui.files import MODELS, Files
from quantlens_gui.panels.export_dialog import ExportDialog
from quantlens_gui.panels.notices import ERROR, EXPORT, Notices
from quantlens_gui.state.document import Document


class Exporter:
    def __init__(self, window: QWidget, document: Document, files: Files, notices: Notices) -> None:
        self._window, self._document, self._files, self._notices = window, document, files, notices
        self.dialog: ExportDialog | None = None

    def ask(self) -> None:
        self._document.run("Preparing the export", lambda _, snapshot, task: snapshot, self._ask)

    def save_report(self) -> None:
        pass

    def copy_command(self) -> None:
        pass

    def _ask(self, snapshot: Snapshot) -> None:
        plan = snapshot.plan
        in_float = [
            plan.graph.operators[id].label
            for id, each in plan.operators.items()
            if each.kernel == FLOAT_KERNEL
        ]
        self.dialog = dialog = ExportDialog(self._window, snapshot, in_float)
        dialog.accepted.connect(
            lambda: self._export(dialog.check.isChecked(), dialog.beside.isChecked())
        )
        dialog.open()

    def _export(self, check: bool, beside: bool) -> None:
        document = self._document
        ending = f"_{document.recipe.settings.mode}.{document.view.snapshot.source.format}"
        target = self._files.ask_to_save("Export", self._files.beside_model(ending), MODELS)
        if target is None:
            return

        def export(workspace: Workspace, snapshot: Snapshot, task: Task) -> Exported:
            return workspace.export(snapshot, target, check, task)

        self._notices.clear(ERROR, EXPORT)
        document.run("Exporting", export, self._announce)

    def _announce(self, exported: Exported) -> None:
        check = exported.check
        message = f"Wrote {exported.path.name}, {text.byte_size(exported.bytes)}. {check.message}"
        tone = "accent" if check.status == "passed" and not check.warnings else "amber"
        self._notices.post(
            EXPORT, tone, message, {"Show in folder": partial(_show_folder, exported.path)}
        )


def _show_folder(path: Path) -> None:
    QDesktopServices.openUrl(QUrl.fromLocalFile(path.absolute().parent))
