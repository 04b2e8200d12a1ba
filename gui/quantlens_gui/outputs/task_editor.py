"""The task, why it was chosen, and the settings that say how the outputs are read."""

from functools import partial

from PySide6.QtWidgets import QGridLayout, QWidget

from quantlens.recipe import SETTINGS
from quantlens_gui.panels.setting_editor import FieldError, editor_for, file_buttons, help_for
from quantlens_gui.state.document import Document
from quantlens_gui.widgets.basic import STRETCH, Text, button, column, frame, row

_EDITOR_WIDTH = 130


class TaskEditor(QWidget):
    def __init__(self, document: Document) -> None:
        super().__init__()
        self._document = document
        keys = [key for key, setting in SETTINGS.items() if setting.group == "task"]
        self.editors = {key: editor_for(SETTINGS[key]) for key in (*keys, "data.class_names")}
        grid = QGridLayout()
        grid.setHorizontalSpacing(16)
        grid.setVerticalSpacing(4)
        grid.setContentsMargins(0, 0, 0, 4)
        for key, editor in self.editors.items():
            editor.setFixedWidth(_EDITOR_WIDTH)
            editor.edited.connect(partial(document.set, key))
            if key != "task":
                label = Text(SETTINGS[key].label, "muted")
                label.setToolTip(help_for(SETTINGS[key]))
                controls = row(label, STRETCH, *file_buttons(SETTINGS[key], editor), editor, gap=2)
                cell = column(controls, FieldError(editor), gap=0)
                grid.addLayout(cell, *divmod(grid.count(), 2))
        details = frame(grid)
        details.hide()
        self.more = button("Details", look="link")
        self.more.setCheckable(True)
        self.more.toggled.connect(details.setVisible)
        self.why = Text("", "muted", wrap=True)
        self.why.setMinimumWidth(1)
        top = row(Text("Task", "heading"), self.editors["task"], self.more, STRETCH)
        self.setLayout(column(top, details, self.why, gap=4))
        document.edited.connect(self._show_values)
        document.evaluation.changed.connect(self._show_why)

    def _show_values(self) -> None:
        for key, editor in self.editors.items():
            editor.show_value(self._document.recipe.settings.get(key))

    def _show_why(self) -> None:
        verdict = self._document.evaluation.verdict
        self.why.setText(verdict.task.why if verdict else "")
        self.why.setEnabled(not self._document.evaluation.outputs_stale)
