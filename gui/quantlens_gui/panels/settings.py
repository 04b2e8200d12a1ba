"""Every pass and setting as a control, made from its declaration."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QWidget

from quantlens._util import text
from quantlens.recipe import SETTINGS, Setting
from quantlens_gui.panels.setting_editor import FieldError, editor_for, help_for
from quantlens_gui.state.document import Document
from quantlens_gui.widgets import markup
from quantlens_gui.widgets.basic import (
    PADDING,
    STRETCH,
    ElidedText,
    Icon,
    Text,
    bar,
    button,
    column,
    frame,
    line,
    row,
    scrolling,
)
from quantlens_gui.widgets.fields import Toggle

_EDITOR_WIDTH, _COUNT_WIDTH = 90, 25
_SECTION_MARGINS = (PADDING, 8, 8, 6)
_ADVANCED_GROUPS = "task", "data"  # They are shown only under "All settings".

# The other passes are shown once they match something, so that the settings stay in view.
_MAIN_PASSES = (
    "fuse_lstm",
    "fold_constants",
    "propagate_ranges",
    "conv_to_depthwise",
    "remove_final_dequantize",
)


class SettingRow(QWidget):
    def __init__(self, setting: Setting, document: Document) -> None:
        super().__init__()
        self.setting = setting
        self.editor = editor_for(setting)
        self.editor.edited.connect(lambda value: document.set(setting.key, value))
        self.count = Text("", "muted")
        self.count.setMinimumWidth(_COUNT_WIDTH)
        self.count.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.error_text = FieldError(self.editor)
        self.dot = Icon("circle", "accent", 7)
        self.dot.setToolTip(markup.tooltip("It differs from what the changes are compared with."))
        if isinstance(self.editor, Toggle):
            controls = row(self.editor, self.dot, STRETCH, self.count, gap=3)
        else:
            label = ElidedText(setting.label)
            label.setToolTip(help_for(setting))
            self.editor.setFixedWidth(_EDITOR_WIDTH)
            controls = row(label, self.dot, STRETCH, self.editor, self.count, gap=3)
        if setting.group in _ADVANCED_GROUPS:  # These have no counts, and long labels.
            self.count.hide()
        self.chosen = Text("", "caption")
        self.setLayout(column(controls, self.chosen, self.error_text, gap=0))


class SettingsPanel(QWidget):
    mode_wanted = Signal()

    def __init__(self, document: Document) -> None:
        super().__init__()
        self._document = document
        self.rows = {
            key: SettingRow(setting, document)
            for key, setting in SETTINGS.items()
            if setting.group != "mode"
        }
        self._found: set[str] = set()  # The passes that have matched something in this model.
        self.show_all = button("All settings", look="link")
        self.show_all.setCheckable(True)
        self.show_all.toggled.connect(self._show_values)
        groups = dict.fromkeys(["passes", *(each.setting.group for each in self.rows.values())])
        self._sections = {group: self._section(group) for group in groups}
        more = row(self.show_all, STRETCH, margins=(PADDING, 0, PADDING, 8))
        self._area = scrolling(column(*self._sections.values(), more, STRETCH, gap=0))
        title = bar(Text("Passes", "heading"), STRETCH, Text("found", "caption"))
        self.setLayout(column(title, line(), self._area, gap=0))
        document.opened.connect(self._found.clear)
        document.edited.connect(self._show_values)
        document.changed.connect(self._show_marks)
        document.review.counted.connect(self._show_counts)

    def reveal(self, key: str) -> None:
        if key not in self.rows:  # The mode, which is in the header.
            self.mode_wanted.emit()
            return
        if self.rows[key].isHidden():
            self.show_all.setChecked(True)
            self._area.ensurePolished()
        self._area.ensureWidgetVisible(self.rows[key])
        editor = self.rows[key].editor
        editor.setFocus(Qt.FocusReason.TabFocusReason)

    def _section(self, group: str) -> QWidget:
        rows = [each for each in self.rows.values() if each.setting.group == group]
        if group == "passes":  # The panel's own title stands above these.
            return frame(column(*rows, gap=3, margins=_SECTION_MARGINS))
        body = column(Text(group.capitalize(), "heading"), *rows, gap=3, margins=_SECTION_MARGINS)
        return frame(column(line(), body, gap=0))

    def _show_values(self) -> None:
        recipe, everything = self._document.recipe, self.show_all.isChecked()
        self.show_all.setText("Fewer settings" if everything else "All settings")
        shown = set()
        for key, each in self.rows.items():
            value, setting = recipe.settings.get(key), each.setting
            each.editor.show_value(value)
            matters = setting.group not in _ADVANCED_GROUPS and not recipe.modes.isdisjoint(
                setting.modes
            )
            if setting.group == "passes" and key not in _MAIN_PASSES:
                matters &= key in self._found
            each.setVisible(everything or matters or value != setting.default)
            if not each.isHidden():
                shown.add(setting.group)
        for group, section in self._sections.items():
            section.setVisible(group in shown)

    def _show_marks(self) -> None:
        view = self._document.view
        settings = view.snapshot.recipe.settings
        compared = view.baseline_recipe.settings if view.baseline_recipe else settings
        for key, each in self.rows.items():
            each.dot.setVisible(settings.get(key) != compared.get(key))
            choice = view.snapshot.choice.settings.get(key, settings.get(key))
            each.chosen.setVisible(choice != settings.get(key))
            value = "on" if choice is True else each.setting.kind.text(choice)
            each.chosen.setText(f"{value}, by the search")

    def _show_counts(self) -> None:
        review = self._document.review
        if found := {key for key, count in review.affected.items() if count} - self._found:
            self._found |= found
            self._show_values()
        widest = f"{max(review.affected.values(), default=0):,}"  # So that the editors line up.
        for key, each in self.rows.items():
            count = review.affected.get(key)
            width = each.count.fontMetrics().horizontalAdvance(widest) + 2
            each.count.setMinimumWidth(max(width, _COUNT_WIDTH))
            if isinstance(each.editor, Toggle):  # Its label can use the room.
                each.count.setVisible(count is not None)
            each.count.setEnabled(not review.affected_stale)
            each.count.setText("" if count is None else f"{count:,}")
            noun = "place" if each.setting.group == "passes" else "tensor"
            tip = f"It bears on {text.count(count or 0, noun)}, whether it is on or off."
            each.count.setToolTip(markup.tooltip(tip))
