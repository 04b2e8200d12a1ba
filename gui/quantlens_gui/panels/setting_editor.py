"""The control for a setting, chosen by its kind."""

from PySide6.QtWidgets import QSizePolicy

from quantlens.recipe import Setting
from quantlens.recipe.kinds import Choice, Flag
from quantlens_gui.widgets import markup
from quantlens_gui.widgets.basic import Text
from quantlens_gui.widgets.fields import Field, Picker, Toggle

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
        editor = Toggle(markup.caption(setting.label))
        editor.setSizePolicy(QSizePolicy.Policy.Maximum, QSizePolicy.Policy.Fixed)
        editor.setMinimumWidth(60)
    elif isinstance(kind, Choice):
        editor = Picker(kind.options, kind.text)
    else:
        editor = Field(kind.parse, kind.text)
    editor.setAccessibleName(setting.label)
    editor.setToolTip(help_for(setting))
    return editor


def help_for(setting: Setting) -> str:
    default = setting.kind.text(setting.default)
    return markup.tooltip(setting.help, f"In a recipe: {setting.key}. The default is {default}.")
