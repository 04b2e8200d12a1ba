"""Export, reports and the command line: from the dialog to the banner with the result."""

from functools import partial
from pathlib import Path
from typing import NamedTuple

from PySide6.QtCore import QTimer, QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QMessageBox, QWidget

from quantlens._util.progress import Progress
from quantlens.explain import Advisor
from quantlens.metrics.verdict import Verdict
from quantlens.recipe import Recipe, recipe_to_toml
from quantlens.report.command import command_line
from quantlens.report.files import write_report
from quantlens.search.whole_bundle import BundleExported
from quantlens.workspace import Exported, Snapshot, Workspace
from quantlens.workspace.device import Device, exported_device
from quantlens.workspace.edge_formulas import edge_formulas
from quantlens_gui.bundle_export import export_whole_bundle, summary_of
from quantlens_gui.files import MODELS, Files
from quantlens_gui.panels.export_dialog import ExportDialog
from quantlens_gui.panels.notices import ERROR, EXPORT, Notices
from quantlens_gui.panels.verdict import LOOKS
from quantlens_gui.state.document import Document
from quantlens_gui.state.sources import Sources
from quantlens_gui.widgets.basic import copy_text
from quantlens_gui.widgets.fields import Field

_REPORTS = "HTML page (*.html);;JSON (*.json);;CSV (*.csv)"
_ARRAYS = "C or C++ source (*.cc *.c *.cpp *.h)"
_RECIPE_ENDING, _REPORT_ENDING = ".recipe.toml", ".report.html"


class _Result(NamedTuple):
    exported: Exported
    recipe: Recipe
    formulas: list[str]
    beside: bool


class Exporter:
    def __init__(self, window: QWidget, document: Document, files: Files, notices: Notices) -> None:
        self._window, self._document, self._files, self._notices = window, document, files, notices
        self.dialog: ExportDialog | None = None
        self._closes_when_done = False
        document.scheduler.changed.connect(self._close_if_done)

    def ask(self) -> None:
        if isinstance(field := self._window.focusWidget(), Field):
            field.editingFinished.emit()  # What is typed but not yet entered counts too.

        def prepare(
            _: Workspace, snapshot: Snapshot, progress: Progress
        ) -> tuple[Snapshot, Device | None]:
            snapshot.warm_up()
            return snapshot, exported_device(snapshot)

        self._document.run("Preparing the export", prepare, lambda answer: self._ask(*answer))

    def save_report(self) -> None:
        suggestion = self._files.beside_model(_REPORT_ENDING)
        if path := self._files.ask_to_save("Save report", suggestion, _REPORTS):

            def write(workspace: Workspace, snapshot: Snapshot, progress: Progress) -> None:
                write_report(Advisor(workspace, snapshot, progress), workspace.writer, path)

            actions = {"Open": partial(_open, path), "Show in folder": partial(_open, path.parent)}
            done = partial(self._notices.post, EXPORT, "accent", f"Wrote {path.name}.", actions)
            self._document.run("Writing the report", write, lambda _: done(), writes=True)

    def may_close(self) -> bool:
        """Asks while a file is being written. The window may then close itself once it is."""
        self._closes_when_done = False
        if not self._document.scheduler.is_writing:
            return True
        buttons = QMessageBox.StandardButton
        answer = self._files.ask(
            "A file is being written",
            "An export or a report is not finished. Finish it first, and then close? If not, "
            "it is dropped, and any earlier file of that name stays as it was.",
            buttons.Yes | buttons.No | buttons.Cancel,
        )
        if answer == buttons.Yes:
            self._closes_when_done = True
            QTimer.singleShot(0, self._close_if_done)  # It may have ended during the question.
        return answer == buttons.No

    def _close_if_done(self) -> None:
        if self._closes_when_done and not self._document.scheduler.is_writing:
            self._closes_when_done = False
            if ERROR not in self._notices.banners:  # A failure must be read.
                self._window.close()

    def copy_command(self) -> None:
        self._copy_command(self._document.sources, self._document.recipe, self._suggestion())

    def _copy_command(self, sources: Sources, recipe: Recipe, output: Path) -> None:
        model, data = sources.model.absolute(), sources.data and sources.data.absolute()
        copy_text(
            command_line(
                model,
                data,
                recipe,
                output,
                stats=sources.stats,
                judging=sources.judging_options,
            )
        )

    def _suggestion(self) -> Path:
        mode, source = self._document.recipe.settings.mode, self._document.view.snapshot.source
        format = (self._document.workspace.bundle or source).format
        return self._files.beside_model(f"_{mode}.{format}")

    def _ask(self, snapshot: Snapshot, device: Device | None) -> None:
        if self.dialog:  # Export was asked for twice while the first was being prepared.
            return
        bundle, verdict = self._document.workspace.bundle, self._verdict_on(snapshot)
        others = len(bundle.models) - 1 if bundle else 0
        self.dialog = ExportDialog(self._window, snapshot, device, verdict, others)
        self.dialog.finished.connect(self._on_dialog_closed)
        self.dialog.open()

    def _verdict_on(self, snapshot: Snapshot) -> Verdict | None:
        """The header's, if that is of this very plan."""
        shown, evaluation = self._document.view.snapshot, self._document.evaluation
        is_same = shown.recipe == snapshot.recipe and shown.is_searched
        return evaluation.verdict if is_same and not evaluation.outputs_stale else None

    def _on_dialog_closed(self, result: int) -> None:
        """The file dialog opens later, since its event loop could delete this one mid-signal."""
        dialog, self.dialog = self.dialog, None
        if not dialog or result != ExportDialog.DialogCode.Accepted:
            return
        if dialog.whole_bundle.isChecked():
            QTimer.singleShot(0, partial(self._export_bundle, dialog.check.isChecked()))
        else:
            options = dialog.check, dialog.beside, dialog.as_array
            QTimer.singleShot(0, partial(self._export, *(each.isChecked() for each in options)))

    def _export(self, check: bool, beside: bool, as_array: bool) -> None:
        suggestion = self._suggestion()
        if as_array:
            target = self._files.ask_to_save("Export", suggestion.with_suffix(".cc"), _ARRAYS)
        else:
            target = self._files.ask_to_save("Export", suggestion, MODELS)
        if target is None or (beside and not self._may_write_beside(target)):
            return

        def export(workspace: Workspace, snapshot: Snapshot, progress: Progress) -> _Result:
            writer = workspace.writer.protecting(target)
            recipe, report = target.with_suffix(_RECIPE_ENDING), target.with_suffix(_REPORT_ENDING)
            if beside:
                writer.for_recipe().check(recipe)
                writer.check(report)
            exported = workspace.export(snapshot, target, check, progress)
            if beside:
                writer.for_recipe().write_text(recipe, recipe_to_toml(snapshot.recipe))
                write_report(Advisor(workspace, snapshot, progress), writer, report, exported)
            edges = edge_formulas(snapshot.result)
            formulas = [f"{each.formula}  # {each.side} {each.name!r}" for each in edges]
            return _Result(exported, snapshot.recipe, formulas, beside)

        self._notices.clear(ERROR, EXPORT)
        announce = partial(self._announce, self._document.sources)
        self._document.run("Exporting", export, announce, writes=True)

    def _export_bundle(self, check: bool) -> None:
        def announce(done: BundleExported) -> None:
            actions = {"Show in folder": partial(_open, done.path.parent)}
            self._notices.post(EXPORT, *summary_of(done), actions)

        if target := self._files.ask_to_save("Export", self._suggestion(), MODELS):
            self._notices.clear(ERROR, EXPORT)
            export = partial(export_whole_bundle, self._document.sources, target, check)
            self._document.run("Exporting", export, announce, writes=True)

    def _may_write_beside(self, target: Path) -> bool:
        """The file dialog asked only about the model, and a recipe there may hold other tuning."""
        recipe, opened = target.with_suffix(_RECIPE_ENDING), self._document.sources.recipe
        is_open = opened is not None and opened.absolute() == recipe.absolute()
        return is_open or not recipe.exists() or self._files.may_replace(recipe)

    def _announce(self, sources: Sources, result: _Result) -> None:
        """`sources` are those of the export, since another model may be open by now."""
        path, check = result.exported.path, result.exported.check
        wrote = f"Wrote {path.name}, {result.exported.size_text}"
        if result.beside:
            wrote += ", with its recipe and report"
        if result.beside and sources.model == self._document.sources.model:
            self._document.mark_saved(path.with_suffix(_RECIPE_ENDING), result.recipe)
        warnings = [each for each in check.warnings if each not in check.message]
        warnings += result.exported.file_warnings
        actions = {
            "Show in folder": partial(_open, path.parent),
            "Copy command": partial(self._copy_command, sources, result.recipe, path),
        }
        if result.formulas:
            actions["Copy formulas"] = partial(copy_text, "\n".join(result.formulas))
        facts = []
        if device := result.exported.device:
            actions["Copy operators"] = partial(copy_text, "\n".join(device.resolver))
            facts = [f"{title}: {fact}." for title, fact in device.facts().items()]
        message = "\n".join(
            [
                f"{wrote}. {check.message}",
                *result.exported.snapshot.choice.sentences,
                *warnings,
                *facts,
                *result.formulas,
            ]
        )
        has_warnings = check.warnings or result.exported.file_warnings
        tone = LOOKS[check.verdict.outcome][1] if check.verdict else "accent"
        if tone == "accent" and (has_warnings or check.status != "passed"):
            tone = "amber"
        self._notices.post(EXPORT, tone, message, actions)


def _open(path: Path) -> None:
    QDesktopServices.openUrl(QUrl.fromLocalFile(path.absolute()))
