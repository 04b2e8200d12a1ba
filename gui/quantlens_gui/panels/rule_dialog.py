"""Writing one rule. Its fields come from the keys that a rule takes."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QCompleter, QDialog, QFormLayout, QLineEdit, QWidget

from quantlens._util.errors import InputError
from quantlens.blocks import find_blocks
from quantlens.explain import hand_tuning
from quantlens.graph import Graph
from quantlens.recipe import SETTINGS, Rule
from quantlens.recipe.kinds import Choice
from quantlens.recipe.rule import RULE_KEYS
from quantlens.workspace import Snapshot
from quantlens_gui.panels.setting_editor import help_for
from quantlens_gui.widgets import markup
from quantlens_gui.widgets.basic import PADDING, STRETCH, Text, button, column, row
from quantlens_gui.widgets.fields import Picker

_UNSET = "unchanged"
_SELECTORS = {"tensor": "Tensor", "op": "Operator kind", "block": "Block"}
_EXAMPLES = {
    "tensor": "A name, or a pattern such as conv*",
    "op": "CONV_2D",
    "block": "A kind such as attention, or one such as attention/2",
}
_OWN_KEYS = {
    "range": ("Range", "low, high. Either may be auto."),
    "edge_type": ("Edge type", "The type of an input or output of the model."),
}


class RuleDialog(QDialog):
    made = Signal(object)

    def __init__(
        self, parent: QWidget, snapshot: Snapshot, rule: Rule | None, selected: str | None
    ) -> None:
        super().__init__(parent)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setWindowTitle("Edit rule" if rule else "Add rule")
        self._snapshot = snapshot
        self._values = (rule or _about(snapshot, selected)).to_mapping()
        selector = next((key for key in _SELECTORS if key in self._values), "tensor")
        self.selector = Picker(list(_SELECTORS), _SELECTORS.__getitem__)
        self.selector.show_value(selector)
        self.selector.edited.connect(self._offer_names)
        self.name = QLineEdit(self._values.pop(selector, ""))
        self._offer_names()
        self.editors: dict[str, Picker | QLineEdit] = {}
        self.error_text = Text("", "problem", wrap=True)

        left, right = QFormLayout(), QFormLayout()
        keys = [each for each in RULE_KEYS if each in SETTINGS or each in _OWN_KEYS]
        for at, key in enumerate(keys):
            label, tip = _OWN_KEYS.get(key) or (SETTINGS[key].label, "")
            editor = self.editors[key] = self._editor(key)
            editor.setToolTip(markup.tooltip(tip) or help_for(SETTINGS[key]))
            form = left if at < len(keys) / 2 else right
            form.addRow(label, editor)
        self.save = button("Save rule", self._save, "primary")
        self.save.setDefault(True)
        about = Text("A rule overrides the settings for what it selects. Later rules win.", "muted")
        subject = row(self.selector, self.name)
        if rule and rule.tensors:  # The list was made by selecting, and stays as it is.
            self.selector.setEnabled(False)
            self.name.setEnabled(False)
            self.name.setPlaceholderText(rule.selector)
        buttons = row(STRETCH, button("Cancel", self.reject), self.save)
        parts = about, subject, row(left, right, gap=24), self.error_text, buttons
        self.setLayout(column(*parts, gap=12, margins=(PADDING,) * 4))

    def _editor(self, key: str) -> Picker | QLineEdit:
        kind, value = RULE_KEYS[key], self._values.get(key)
        if isinstance(kind, Choice):
            picker = Picker([None, *kind.options], lambda o: _UNSET if o is None else kind.text(o))
            picker.show_value(value)
            return picker
        typed = ", ".join(map(str, value)) if isinstance(value, list) else value
        hint = "low, high" if key == "range" else _UNSET
        return QLineEdit("" if value is None else str(typed), placeholderText=hint)

    def _offer_names(self) -> None:
        completer = QCompleter(_names(self._snapshot.graph, self.selector.value), self)
        completer.setFilterMode(Qt.MatchFlag.MatchContains)
        completer.setCaseSensitivity(Qt.CaseSensitivity.CaseInsensitive)
        self.name.setCompleter(completer)
        self.name.setPlaceholderText(_EXAMPLES[self.selector.value])

    def _save(self) -> None:
        values = self._values | {self.selector.value: self.name.text() or None}
        for key, editor in self.editors.items():
            values[key] = editor.value if isinstance(editor, Picker) else editor.text() or None
        try:
            self.made.emit(Rule.parse(values))
        except InputError as error:
            self.error_text.setText(str(error))
        else:
            self.accept()


def _names(graph: Graph, selector: str) -> list[str]:
    if selector == "block":
        blocks = find_blocks(graph)
        return [*sorted({block.kind for block in blocks}), *(block.name for block in blocks)]
    kinds = {operator.display_kind for operator in graph.operators.values()}
    return sorted(kinds if selector == "op" else graph.names)


def _about(snapshot: Snapshot, key: str | None) -> Rule:
    if key is None:
        return Rule()
    if key in snapshot.graph.operators:
        return Rule(op=snapshot.graph.operators[key].display_kind)
    return Rule(tensor=hand_tuning.selector(snapshot, key) if key in snapshot.tensors else None)
