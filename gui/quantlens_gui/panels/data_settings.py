"""The controls of the data dialog: the data.* settings that bear on its samples."""

from collections.abc import Container
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from quantlens.recipe import SETTINGS, Setting, Settings
from quantlens_gui.panels.setting_editor import FieldError, editor_for, help_for
from quantlens_gui.widgets.basic import STRETCH, Text, column, frame, row
from quantlens_gui.widgets.fields import Field

_WIDTH, _EDITOR_WIDTH = 250, 140


class DataSettings(QWidget):
    edited = Signal(object)  # A mapping of one key to its value.

    def __init__(self) -> None:
        super().__init__()
        self.setFixedWidth(_WIDTH)
        settings = [setting for setting in SETTINGS.values() if setting.group == "data"]
        self.editors = {setting.key: editor_for(setting) for setting in settings}
        self._rows = {setting.key: self._row(setting) for setting in settings}
        about = Text("The model gets (sample − mean) / std.", "caption", wrap=True)
        self.setLayout(column(Text("Settings", "heading"), about, *self._rows.values(), STRETCH))

    def show_values(self, settings: Settings, idle: Container[str]) -> None:
        """Those that are `idle` for this data are hidden, unless they have been set."""
        for key, editor in self.editors.items():
            editor.show_value(settings.get(key))
            self._rows[key].setVisible(
                key not in idle or settings.get(key) != SETTINGS[key].default
            )

    def commit(self) -> bool:
        """Take what is typed but not yet entered. False if any of it is wrong."""
        fields = [each for each in self.editors.values() if isinstance(each, Field)]
        for field in fields:
            field.editingFinished.emit()
        return not any(field.isModified() for field in fields)

    def _row(self, setting: Setting) -> QWidget:
        editor, label = self.editors[setting.key], Text(setting.label)
        label.setToolTip(help_for(setting))
        editor.setFixedWidth(_EDITOR_WIDTH)
        editor.edited.connect(partial(self._edit, setting.key))
        return frame(column(row(label, STRETCH, editor), FieldError(editor), gap=0))

    def _edit(self, key: str, value: object) -> None:
        self.edited.emit({key: value})
