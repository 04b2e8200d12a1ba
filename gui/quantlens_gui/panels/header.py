"""The top of the window: a toolbar with the files, the mode and Export, and then the verdict."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QPushButton, QWidget

from quantlens._util import text
from quantlens.plan import Status
from quantlens.recipe import SETTINGS
from quantlens_gui.commands import Commands
from quantlens_gui.panels.setting_editor import editor_for
from quantlens_gui.panels.verdict import VerdictBar
from quantlens_gui.state.document import Document
from quantlens_gui.widgets import markup
from quantlens_gui.widgets.basic import (
    PADDING,
    STRETCH,
    RichText,
    Text,
    button,
    column,
    frame,
    line,
    row,
    tool_button,
)
from quantlens_gui.widgets.markup import link, toned

_NAME_PIXELS = 220


class Header(QWidget):
    skipped_wanted = Signal()

    def __init__(self, document: Document, commands: Commands) -> None:
        super().__init__()
        self._document = document
        self.model = button("", commands.open_model.trigger, icon="folder-open-outline")
        self.data = button("", commands.open_data.trigger, icon="database-outline")
        self.mode, self.effort = editor_for(SETTINGS["mode"]), editor_for(SETTINGS["effort"])
        self.mode.edited.connect(lambda mode: document.set("mode", mode))
        self.effort.edited.connect(lambda effort: document.set("effort", effort))
        self.tensors = RichText(wrap=False)
        self.tensors.followed.connect(self.skipped_wanted)
        self.export = button(" Export…", commands.export.trigger, "primary", "tray-arrow-up")
        self.verdict = VerdictBar(document)
        toolbar = row(
            *(self.model, self.data, 4, Text("Mode", "muted"), self.mode),
            *(4, Text("Effort", "muted"), self.effort),
            *(tool_button(commands.undo), tool_button(commands.redo)),
            *(STRETCH, self.tensors, 8, self.export),
            margins=(PADDING, 3, PADDING, 7),
        )
        self.setLayout(column(frame(toolbar, "header"), line(), self.verdict, gap=0))
        document.edited.connect(self._show_job)
        document.changed.connect(self._show_tensors)
        document.planning.stale_timer.changed.connect(self._show_tensors)

    def _show_job(self) -> None:
        sources, settings = self._document.sources, self._document.recipe.settings
        _name(self.model, sources.model.name, str(sources.model), "Click to open another model.")
        given = {
            "Samples": sources.data,
            "Test samples": sources.test_data,
            "Labels": sources.labels,
        }
        _name(
            self.data,
            " + ".join(path.name for path in given.values() if path) or "Choose data…",
            *(f"{role}: {path}" for role, path in given.items() if path),
            "Samples of the model's input give each activation its range, and judge the result.",
        )
        self.mode.show_value(settings.mode)
        self.effort.show_value(settings.effort)

    def _show_tensors(self) -> None:
        document = self._document
        if document.is_plan_pending or document.planning.stale_timer.is_stale:
            self.tensors.setText(toned("Planning the tensors…", "muted"))
            return
        summary = document.view.snapshot.summary
        parts = [toned(f"{text.count(summary.quantized, 'tensor')} quantized", "muted")]
        if already := len(document.view.groups.having(Status.ALREADY_QUANTIZED)):
            parts.append(toned(f"{already:,} already quantized", "muted"))
        skipped = f"{summary.skipped:,} skipped"
        is_any = summary.skipped > 0
        parts.append(
            f"<b>{link(skipped, 'skipped', 'amber')}</b>" if is_any else toned(skipped, "muted")
        )
        self.tensors.setText(toned(" · ", "muted").join(parts))


def _name(chooser: QPushButton, name: str, *tips: str) -> None:
    shown = chooser.fontMetrics().elidedText(name, Qt.TextElideMode.ElideMiddle, _NAME_PIXELS)
    chooser.setMinimumWidth(80)  # In a narrow window, the other controls matter more.
    chooser.setText(" " + markup.caption(shown))
    chooser.setToolTip(markup.tooltip(*tips))
