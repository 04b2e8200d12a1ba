"""The controls of the data dialog: the data.* settings that bear on its samples."""

from collections.abc import Container, Sequence
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from quantlens.data import RawData
from quantlens.data.preview import Tile
from quantlens.recipe import SETTINGS, Setting, Settings
from quantlens_gui.panels.setting_editor import FieldError, editor_for, file_buttons, help_for
from quantlens_gui.widgets.basic import STRETCH, Text, column, frame, row
from quantlens_gui.widgets.fields import Field

_WIDTH, _EDITOR_WIDTH = 270, 140


class DataSettings(QWidget):
    edited = Signal(object)  # A mapping of one key to its value.

    def __init__(self) -> None:
        super().__init__()
        self.setFixedWidth(_WIDTH)
        settings = [setting for setting in SETTINGS.values() if setting.group == "data"]
        self.editors = {setting.key: editor_for(setting) for setting in settings}
        self._rows = {setting.key: self._row(setting) for setting in settings}
        self._about = Text("The model gets (sample − mean) / std.", "caption", wrap=True)
        title = Text("How they are read", "heading")
        self.setLayout(column(title, self._about, *self._rows.values(), STRETCH, gap=6))

    def show_values(self, settings: Settings, idle: Container[str]) -> None:
        """Those that are `idle` for this data are hidden, unless they have been set."""
        self._about.setVisible("data.mean" not in idle)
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
        return frame(
            column(
                row(label, STRETCH, *file_buttons(setting, editor), editor, gap=2),
                FieldError(editor),
                gap=0,
            )
        )

    def _edit(self, key: str, value: object) -> None:
        self.edited.emit({key: value})


def idle_settings(data: Sequence[RawData], tiles: Sequence[Tile], settings: Settings) -> set[str]:
    """The keys that do not bear on these samples. There is a tile for each input that they fit."""
    if not data:
        return set(SETTINGS)
    is_text = bool(settings.data_tokenizer) or any(tile.tokens for tile in tiles)
    is_csv = any(each.csv for each in data) and not is_text
    is_audio = any(each.recordings for each in data)
    is_folder = any(each.path and each.path.is_dir() for each in data) and not is_audio
    is_letterboxed = is_folder and settings.data_resize == "pad"
    has_pictures = not (is_csv or is_audio or is_text)
    if tiles and not is_text:
        has_pictures = any(tile.picture is not None for tile in tiles)
    bearing = {
        "data.mean": not is_text,
        "data.std": not is_text,
        "data.resize": is_folder,
        "data.pad_value": is_letterboxed,
        "data.pad_position": is_letterboxed,
        "data.sample_rate": is_audio,
        "data.channel_order": is_folder or has_pictures,
        "data.channels": is_folder or has_pictures,
        "data.tokenizer": any(each.may_be_text for each in data) or not (tiles or is_folder),
        "data.label_column": is_csv,
        "data.skip_columns": is_csv,
        "data.input_columns": is_csv,
    }
    return {key for key, bears in bearing.items() if not bears}
