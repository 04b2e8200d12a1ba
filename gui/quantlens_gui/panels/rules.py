"""The recipe's rules: each can be switched off, edited and removed."""

from dataclasses import replace

from PySide6.QtWidgets import QAbstractScrollArea, QFrame, QWidget

from quantlens.recipe import Rule, edits
from quantlens_gui.panels.rule_dialog import RuleDialog
from quantlens_gui.state.document import Document
from quantlens_gui.widgets import markup
from quantlens_gui.widgets.basic import (
    PADDING,
    STRETCH,
    ElidedText,
    Icon,
    Text,
    button,
    column,
    icon_button,
    line,
    row,
)
from quantlens_gui.widgets.fields import Toggle

_ROW_HEIGHT, _GAP, _MAX_IN_VIEW = 36, 3, 3
_ABOUT = "A rule overrides the settings for a tensor, an operator, a block or a kind of operator."


class RuleRow(QFrame):
    def __init__(self, panel: "RulesPanel") -> None:
        super().__init__()
        self._number, self._rule = 0, Rule()
        self.enabled = Toggle()
        self.enabled.setFixedWidth(18)
        self.enabled.edited.connect(
            lambda on: panel.put(self._number, replace(self._rule, enabled=on))
        )
        self.edit = icon_button(
            "pencil-outline", "Edit this rule", lambda: panel.edit(self._number)
        )
        self.remove = icon_button(
            "close", "Remove this rule", lambda: panel.put(self._number, None)
        )
        self._place, self._name = Text("", "muted"), ElidedText()
        self._alert, self._effect = Icon("alert", "amber", 12), ElidedText("", "caption")
        title = row(self._place, self._name, STRETCH, gap=4)
        words = column(title, row(self._alert, self._effect, STRETCH, gap=3), gap=0)
        self.setProperty("look", "card")
        self.setFixedHeight(_ROW_HEIGHT)
        self.setLayout(
            row(self.enabled, 6, words, self.edit, self.remove, gap=0, margins=(7, 1, 2, 1))
        )

    def show_rule(self, number: int, rule: Rule, name: str, idle: bool) -> None:
        self._number, self._rule = number, rule
        self.enabled.show_value(rule.enabled)
        self.enabled.setAccessibleName(f"Rule {number} is on")
        self._place.setText(str(number))
        self._name.setText(name)
        self._alert.setVisible(idle)
        self._effect.setText("matches nothing" if idle else edits.effect(rule))
        self.setToolTip(markup.tooltip(f"Rule {number}: {rule.selector}", edits.effect(rule)))


class RulesPanel(QWidget):
    """A recipe may have thousands of rules, so the same few rows show those in view."""

    def __init__(self, document: Document) -> None:
        super().__init__()
        self._document = document
        self._count = 0
        self.rows = [RuleRow(self) for _ in range(_MAX_IN_VIEW)]
        self.add = button("Add rule", lambda: self.edit(None), "link", tip=_ABOUT)
        self._hint = Text("none yet", "muted")
        self._area = QAbstractScrollArea()
        self._area.setFrameShape(QFrame.Shape.NoFrame)
        self._area.setAccessibleName("Rules")
        rows = column(*self.rows, STRETCH, gap=_GAP, margins=(PADDING - 4, 0, 8, 0))
        self._area.viewport().setLayout(rows)
        self.bar = self._area.verticalScrollBar()
        self.bar.setPageStep(_MAX_IN_VIEW)
        title = row(
            *(Text("Rules", "heading"), self._hint, STRETCH, self.add),
            margins=(PADDING, 2, PADDING, 0),
        )
        self.setLayout(column(line(), title, self._area, gap=5, margins=(0, 0, 0, 8)))
        self.bar.valueChanged.connect(self._show_rows)
        document.changed.connect(self._show)

    def edit(self, number: int | None) -> None:
        """With no number, a new rule for what is selected."""
        document = self._document
        rule = document.recipe.rules[number - 1] if number else None
        dialog = RuleDialog(self, document.view.snapshot, rule, document.selection.key)
        dialog.made.connect(lambda new: self.put(number or len(document.recipe.rules) + 1, new))
        dialog.open()

    def put(self, number: int, rule: Rule | None) -> None:
        recipe = self._document.recipe
        self._document.edit(
            edits.with_replaced(recipe, number, rule)
            if rule
            else edits.without_rule(recipe, number)
        )

    def _show(self) -> None:
        before, self._count = self._count, len(self._document.view.snapshot.recipe.rules)
        self._hint.setVisible(not self._count)
        self._area.setVisible(bool(self._count))
        self._area.setFixedHeight(min(self._count, _MAX_IN_VIEW) * (_ROW_HEIGHT + _GAP))
        self.bar.setMaximum(max(self._count - _MAX_IN_VIEW, 0))
        if self._count > before:
            self.bar.setValue(self.bar.maximum())
        self._show_rows()

    def _show_rows(self) -> None:
        view = self._document.view
        rules, unmatched = view.snapshot.recipe.rules, view.snapshot.selection.unmatched
        for number, each in enumerate(self.rows, start=self.bar.value() + 1):
            each.setVisible(number <= len(rules))
            if number <= len(rules):
                rule = rules[number - 1]
                each.show_rule(number, rule, view.label(edits.subject(rule)), number in unmatched)
