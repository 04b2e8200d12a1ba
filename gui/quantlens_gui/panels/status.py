"""The status bar: what is being worked on, with Cancel, and whether the recipe is saved."""

from PySide6.QtWidgets import QProgressBar, QStatusBar

from quantlens import text
from quantlens_gui.commands import Commands
from quantlens_gui.kit.widgets import PADDING, STRETCH, Glyph, Text, button, frame, row
from quantlens_gui.state.document import Document
from quantlens_gui.state.evaluation import OUTPUTS


class StatusBar(QStatusBar):
    def __init__(self, document: Document, commands: Commands) -> None:
        super().__init__(sizeGripEnabled=False)
        self._document = document
        self.setFixedHeight(26)
        self._icon = Glyph(size=14)
        self.message, self._recipe = Text("", "muted"), Text("", "muted")
        self._progress = QProgressBar(textVisible=False)
        self._progress.setFixedWidth(140)
        self.cancel = button("Cancel", document.cancel, "link")
        self.resume = button("Resume", document.resume, "link")
        self.save = button("Save", commands.save_recipe.trigger, "link")
        parts = row(
            *(self._icon, self.message, self._progress, self.cancel, self.resume),
            *(STRETCH, self._recipe, self.save),
            margins=(PADDING - 2, 0, PADDING - 2, 0),
        )
        self.addPermanentWidget(frame(parts), 1)
        document.jobs.changed.connect(self._show)
        document.edited.connect(self._show)
        document.evaluation.changed.connect(self._show)
        self._show()

    def _show(self) -> None:
        document = self._document
        soon = (OUTPUTS, 0, 0) if document.analysis.about_to_evaluate and self._error_lags else None
        work = document.jobs.status or soon
        stage, done, total = work or ("", 0, 0)
        if document.previewing:
            icon, message = "gesture-tap", "Let go to keep this range; Esc takes it back"
        elif work:
            icon, message = "timer-sand", f"{stage} {done:,} of {total:,}" if total else f"{stage}…"
        else:
            icon, message = self._at_rest()
        self._icon.set(icon, "muted")
        self.message.setText(message)
        self._progress.setVisible(bool(total))
        self._progress.setRange(0, 1000)
        self._progress.setValue(1000 * done // max(total, 1))
        self.cancel.setVisible(document.jobs.can_cancel)
        self.resume.setVisible(document.planning.paused or (not work and self._error_lags))
        saved = document.sources.recipe if document.is_open else None
        self._recipe.setText("Recipe changed" if document.unsaved else saved.name if saved else "")
        self.save.setVisible(document.unsaved)

    @property
    def _error_lags(self) -> bool:
        evaluation = self._document.evaluation
        expected = self._document.is_open and not self._document.previewing
        return expected and evaluation.outputs_stale and not evaluation.why_not

    def _at_rest(self) -> tuple[str, str]:
        if not self._document.is_open:
            return "", ""
        if self._document.planning.paused:
            return "pause", f"{self._document.view.next_stage or 'Measuring'} was stopped"
        if self._error_lags:
            return "pause", "The error was not measured again"
        if samples := self._document.view.snapshot.samples:
            saved = text.listing(path.name for path in self._document.sources.stats)
            where = f", as saved in {saved}" * bool(saved)
            return "check", f"Up to date · measured on {text.count(samples, 'sample')}{where}"
        return "check", "Up to date · " + (
            "not measured" if self._document.sources.data else "no data"
        )
