"""The control for a setting, chosen by its kind."""

from pathlib import Path

from PySide6.QtWidgets import QFileDialog, QSizePolicy, QToolButton

from quantlens.recipe import Setting
from quantlens.recipe.class_names import ClassNames
from quantlens.recipe.kinds import Choice, FilePath, Flag
from quantlens_gui.widgets import markup
from quantlens_gui.widgets.basic import Text, icon_button
from quantlens_gui.widgets.fields import AutoToggle, Field, Picker, Toggle

Editor = Toggle | Picker | Field


class FieldError(Text):
    """Says what is wrong with an editor's text, until it is corrected."""

    def __init__(self, editor: Editor) -> None:
        super().__init__("", "problem", wrap=True)
        self.hide()
        if isinstance(editor, Field):
            editor.error_changed.connect(self._show)

    def _show(self, error_text: str) -> None:
        self.setText(error_text)
        self.setVisible(bool(error_text))


def editor_for(setting: Setting) -> Editor:
    kind = setting.kind
    editor: Editor
    if isinstance(kind, Flag):
        editor = (AutoToggle if "auto" in kind.options else Toggle)(markup.caption(setting.label))
        editor.setSizePolicy(QSizePolicy.Policy.Maximum, QSizePolicy.Policy.Fixed)
        editor.setMinimumWidth(60)
    elif isinstance(kind, Choice):
        editor = Picker(kind.options, kind.text)
    else:
        editor = Field(kind.parse, kind.text)
    editor.setAccessibleName(setting.label)
    editor.setToolTip(help_for(setting))
    return editor


def file_buttons(setting: Setting, editor: Editor) -> list[QToolButton]:
    """One for a setting that names a file or is commonly kept in one, and otherwise none."""
    if not (isinstance(setting.kind, FilePath | ClassNames) and isinstance(editor, Field)):
        return []
    title = f"Choose the file of the {setting.label.lower()}"

    def choose() -> None:
        if not (path := QFileDialog.getOpenFileName(editor.window(), title)[0]):
            return
        try:
            is_path = isinstance(setting.kind, FilePath)
            value = setting.kind.parse(path if is_path else Path(path).read_text("utf-8-sig"))
        except OSError as error:
            editor.refuse(f"Cannot read {Path(path).name}: {error.strerror}.")
        except ValueError:
            editor.refuse("Give a UTF-8 text file with one name on each line.")
        else:
            editor.revert()
            editor.edited.emit(value)

    return [icon_button("folder-open-outline", title, choose)]


def help_for(setting: Setting) -> str:
    default = setting.kind.text(setting.default)
    return markup.tooltip(setting.help, f"In a recipe: {setting.key}. The default is {default}.")
