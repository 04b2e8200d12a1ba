"""The status bar: what is being worked on, with Cancel, and whether the recipe is saved."""

from PySide6.QtWidgets import QProgressBar, QStatusBar

from quantlens._util import text
from quantlens_gui.commands import Commands
from quantlens_gui.state.document import Document
from quantlens_gui.state.evaluation import JUDGING
from quantlens_gui.state.jobs import Status
from quantlens_gui.widgets.basic import PADDING, STRETCH, Icon, Text, button, frame, row


class StatusBar(QStatusBar):
    def __init__(self, document: Document, commands: Commands) -> None:
        super().__init__(sizeGripEnabled=False)
        self._document = document
        self.setFixedHeight(26)
        self._icon = Icon(size=14)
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
        document.scheduler.changed.connect(self._show)
        document.edited.connect(self._show)
        document.evaluation.changed.connect(self._show)
        self._show()

    def _show(self) -> None:
        document = self._document
        work = document.scheduler.status
        if work is None and document.analysis.about_to_evaluate and self._error_is_stale:
            work = Status(JUDGING)
        _, done, total = work or Status("")
        if document.previewing:
            icon, message = "gesture-tap", "Let go to keep this range; Esc takes it back"
        elif work:
            icon, message = "timer-sand", work.text
        else:
            icon, message = self._idle_message()
        self._icon.set(icon, "muted")
        self.message.setText(message)
        self._progress.setVisible(bool(total))
        self._progress.setRange(0, 1000)
        self._progress.setValue(1000 * done // max(total, 1))
        self.cancel.setVisible(document.can_cancel)
        self.resume.setVisible(document.planning.paused or (not work and self._error_is_stale))
        saved = document.sources.recipe if document.is_open else None
        self._recipe.setText("Recipe changed" if document.unsaved else saved.name if saved else "")
        self.save.setVisible(document.unsaved)

    @property
    def _error_is_stale(self) -> bool:
        evaluation = self._document.evaluation
        expected = self._document.is_open and not self._document.previewing
        return expected and evaluation.outputs_stale and not evaluation.why_not

    def _idle_message(self) -> tuple[str, str]:
        if not self._document.is_open:
            return "", ""
        if self._document.planning.paused:
            return "pause", f"{self._document.view.next_stage or 'Measuring'} was stopped"
        if self._error_is_stale:
            return "pause", "Judging was stopped"
        if samples := self._document.view.snapshot.samples:
            saved = text.listing(path.name for path in self._document.sources.stats)
            where = f", as saved in {saved}" if saved else ""
            return "check", f"Up to date · measured on {text.count(samples, 'sample')}{where}"
        reason = "not measured" if any(self._document.sources.data_paths) else "no data"
        return "check", f"Up to date · {reason}"
