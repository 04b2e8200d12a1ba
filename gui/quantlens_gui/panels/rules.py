"""The recipe's rules: each can be switched off, edited and removed."""

from dataclasses import replace

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QWidget

from quantlens.recipe import Rule, edits
from quantlens_gui.kit import markup
from quantlens_gui.kit.fields import Toggle
from quantlens_gui.kit.widgets import (
    PADDING,
    STRETCH,
    Elided,
    Glyph,
    Slot,
    Text,
    button,
    column,
    icon_button,
    line,
    row,
    scrolling,
)
from quantlens_gui.panels.rule_dialog import RuleDialog
from quantlens_gui.state.document import Document

_ROW_HEIGHT, _GAP, _MOST_IN_VIEW = 36, 3, 3
_ABOUT = "A rule overrides the settings for a tensor, an operator or a kind of operator."


class RuleRow(QWidget):
    def __init__(self, panel: "RulesPanel", number: int, rule: Rule, name: str, idle: bool) -> None:
        super().__init__()
        self.enabled = Toggle()
        self.enabled.show_value(rule.enabled)
        self.enabled.setAccessibleName(f"Rule {number} is on")
        self.enabled.setFixedWidth(18)
        self.enabled.edited.connect(lambda on: panel.put(number, replace(rule, enabled=on)))
        self.edit = icon_button("pencil-outline", "Edit this rule", lambda: panel.edit(number))
        self.remove = icon_button("close", "Remove this rule", lambda: panel.put(number, None))
        effect = "matches nothing" if idle else edits.effect(rule)
        title = row(Text(str(number), "muted"), Elided(name), STRETCH, gap=4)
        detail = row(
            *[Glyph("alert", "amber", 12)] * idle, Elided(effect, "caption"), STRETCH, gap=3
        )
        self.setToolTip(markup.tooltip(f"Rule {number}: {rule.selector}", edits.effect(rule)))
        self.setProperty("look", "card")
        self.setAttribute(Qt.WidgetAttribute.WA_StyledBackground)
        self.setFixedHeight(_ROW_HEIGHT)
        words = column(title, detail, gap=0)
        self.setLayout(
            row(self.enabled, 6, words, self.edit, self.remove, gap=0, margins=(7, 1, 2, 1))
        )


class RulesPanel(QWidget):
    def __init__(self, document: Document) -> None:
        super().__init__()
        self._document = document
        self._shown: object = None
        self.rows: list[RuleRow] = []
        self.add = button("Add rule", lambda: self.edit(None), "link", tip=_ABOUT)
        self._list = Slot(gap=_GAP)
        self._area = scrolling(column(self._list, STRETCH, margins=(PADDING - 4, 0, 8, 0)))
        self._hint = Text("none yet", "muted")
        title = row(
            Text("Rules", "heading"),
            self._hint,
            STRETCH,
            self.add,
            margins=(PADDING, 2, PADDING, 0),
        )
        self.setLayout(column(line(), title, self._area, gap=5, margins=(0, 0, 0, 8)))
        document.changed.connect(self._show)

    def edit(self, number: int | None) -> None:
        """With no number, a new rule for what is selected."""
        document = self._document
        rule = document.recipe.rules[number - 1] if number else None
        dialog = RuleDialog(self, document.view.snapshot, rule, document.focus.key)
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
        view = self._document.view
        rules, unmatched = view.snapshot.recipe.rules, view.snapshot.selection.unmatched
        if self._shown == (rules, unmatched):
            return
        self._shown, grew = (rules, unmatched), len(rules) > len(self.rows)
        self.rows = [
            RuleRow(self, number, rule, view.label(edits.subject(rule)), number in unmatched)
            for number, rule in enumerate(rules, start=1)
        ]
        self._list.fill(self.rows)
        self._hint.setVisible(not rules)
        self._area.setVisible(bool(rules))
        self._area.setFixedHeight(min(len(rules), _MOST_IN_VIEW) * (_ROW_HEIGHT + _GAP))
        if grew:
            scroll, end = self._area.verticalScrollBar(), len(rules) * (_ROW_HEIGHT + _GAP)
            scroll.setMaximum(end)
            scroll.setValue(end)
