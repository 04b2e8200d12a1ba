"""Cards: a heading, linked sentences, and buttons for fixes."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import zip_longest
from typing import NamedTuple

from PySide6.QtWidgets import QFrame, QWidget

from quantlens.explain import Fix
from quantlens.recipe import Recipe
from quantlens_gui.state.document import Document
from quantlens_gui.state.outline import abbreviate
from quantlens_gui.widgets.basic import (
    Icon,
    RichText,
    Text,
    WidgetList,
    button,
    column,
    row,
    set_look,
)
from quantlens_gui.widgets.fix_button import FixButton


class CardContent(NamedTuple):
    """What a card says."""

    icon: str
    tone: str
    title: str
    html: str = ""
    fixes: Sequence[Fix] | None = ()  # None while they are being planned.
    closing_html: str = ""
    copy: Callable[[], object] | None = None


def waiting_card(document: Document) -> CardContent:
    lacking = "ranges that are being measured"
    if document.view.is_placeholder:
        lacking = "weights that are being read"
    return CardContent("timer-sand", "muted", "Waiting", f"Its plan depends on {lacking}.")


class CardList(QWidget):
    """A column of cards. It reuses them, since making widgets would take most of a frame."""

    def __init__(self, document: Document) -> None:
        super().__init__()
        self._document = document
        self._cards: list[_Card] = []
        self._box = column()
        self.setLayout(self._box)

    def show_cards(self, contents: Sequence[CardContent]) -> None:
        for _ in contents[len(self._cards) :]:
            self._cards.append(_Card(self._document))
            self._box.addWidget(self._cards[-1])
        for card, content in zip_longest(self._cards, contents):
            if content:
                card.show_content(content)
            card.setVisible(content is not None)
        self.setVisible(bool(contents))


class _Card(QFrame):
    def __init__(self, document: Document) -> None:
        super().__init__()
        self._document = document
        self._content = CardContent("", "", "")
        self._planned_from: Recipe | None = None
        self._offered: tuple[Sequence[Fix], float | None] = (), None
        self._icon, self._title = Icon(), Text("", "heading", wrap=True)
        self._copy = button("Copy", self._copy_content, "link", tip="Copy this explanation.")
        self._words, self._closing = RichText(), RichText()
        self._planning, self._fix_buttons = Text("Planning fixes…", "muted"), WidgetList(gap=5)
        top = row(self._icon, self._title, self._copy, grow=self._title)
        parts = top, self._words, self._planning, self._fix_buttons, self._closing
        self.setLayout(column(*parts, gap=5, margins=(12, 9, 12, 10)))
        self._fix_buttons.hide()
        for label in self._words, self._closing:
            label.followed.connect(document.selection.follow_link)

    def show_content(self, content: CardContent) -> None:
        self._content = content
        self._planned_from = self._document.view.snapshot.recipe
        set_look(self, "amber card" if content.tone == "amber" else "card")
        self._icon.set(content.icon, content.tone)
        self._title.setText(content.title)
        self._copy.setVisible(content.copy is not None)
        self._planning.setVisible(content.fixes is None)
        for label, html in (self._words, content.html), (self._closing, content.closing_html):
            label.setText(html)
            label.setVisible(bool(html))
        fixes, now = content.fixes or (), self._agreement()
        if (fixes, now if fixes else None) != self._offered:
            self._offered = fixes, now if fixes else None
            self._fix_buttons.fill(
                FixButton(
                    abbreviate(fix.label),
                    _effect(fix, now),
                    partial(self._apply, fix),
                    fix is fixes[0] and _earns(fix, now),
                )
                for fix in fixes
            )

    def _agreement(self) -> float | None:
        evaluation = self._document.evaluation
        outputs = None if evaluation.outputs_stale else evaluation.outputs
        return outputs.verdict.agreement if outputs and outputs.verdict else None

    def _apply(self, fix: Fix) -> None:
        if self._document.recipe == self._planned_from:  # Otherwise it would undo a later edit.
            self._document.edit(fix.planned)

    def _copy_content(self) -> None:
        if self._content.copy:
            self._content.copy()


def _earns(fix: Fix, agreement_now: float | None) -> bool:
    """Whether it gets a tensor quantized, or may gain agreement."""
    if fix.quantizes or fix.agreement is None or agreement_now is None:
        return True
    return fix.agreement > agreement_now


def _effect(fix: Fix, agreement_now: float | None) -> str:
    """In lines. The first has what it is for: quantizing more tensors, or else agreement."""
    costs = ", ".join(fix.costs)
    lines = [", ".join(fix.tensor_changes), costs]
    if fix.agreement is not None:
        before = "" if agreement_now is None else f"{agreement_now:.1f} → "
        agreement = f"agreement {before}{fix.agreement:.1f}"
        lines = [*lines, agreement] if fix.quantizes else [agreement, costs]
    return " · ".join(line[0].upper() + line[1:] for line in lines if line)
