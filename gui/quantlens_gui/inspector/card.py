"""Cards: a heading, linked sentences, and buttons for fixes."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import zip_longest
from typing import NamedTuple

from PySide6.QtWidgets import QFrame, QWidget

from quantlens.advice import Fix
from quantlens.recipe import Recipe
from quantlens_gui.kit.offer import Offer
from quantlens_gui.kit.widgets import Glyph, Rich, Slot, Text, button, column, row, set_look
from quantlens_gui.state.document import Document
from quantlens_gui.state.outline import brief


class Note(NamedTuple):
    """What a card says."""

    icon: str
    tone: str
    title: str
    html: str = ""
    fixes: Sequence[Fix] | None = ()  # None while they are being planned.
    closing_html: str = ""
    copy: Callable[[], object] | None = None


def waiting_note(document: Document) -> Note:
    lacking = (
        "weights that are being read"
        if document.view.is_sketch
        else "ranges that are being measured"
    )
    return Note("timer-sand", "muted", "Waiting", f"Its plan depends on {lacking}.")


class Deck(QWidget):
    """Its cards are used again, since making widgets would take most of a frame."""

    def __init__(self, document: Document) -> None:
        super().__init__()
        self._document = document
        self._cards: list[_Card] = []
        self._box = column()
        self.setLayout(self._box)

    def show_notes(self, notes: Sequence[Note]) -> None:
        for _ in notes[len(self._cards) :]:
            self._cards.append(_Card(self._document))
            self._box.addWidget(self._cards[-1])
        for card, note in zip_longest(self._cards, notes):
            if note:
                card.show_note(note)
            card.setVisible(note is not None)
        self.setVisible(bool(notes))


class _Card(QFrame):
    def __init__(self, document: Document) -> None:
        super().__init__()
        self._document = document
        self._note = Note("", "", "")
        self._planned_from: Recipe | None = None
        self._icon, self._title = Glyph(), Text("", "heading", wrap=True)
        self._copy = button("Copy", self._copy_note, "link", tip="Copy this explanation.")
        self._words, self._closing = Rich(), Rich()
        self._planning, self._offers = Text("Planning fixes…", "muted"), Slot(gap=5)
        top = row(self._icon, self._title, self._copy, grow=self._title)
        parts = top, self._words, self._planning, self._offers, self._closing
        self.setLayout(column(*parts, gap=5, margins=(12, 9, 12, 10)))
        self._offers.hide()
        for label in self._words, self._closing:
            label.followed.connect(document.focus.follow_link)

    def show_note(self, note: Note) -> None:
        earlier, self._note = self._note, note
        self._planned_from = self._document.view.snapshot.recipe
        set_look(self, "amber card" if note.tone == "amber" else "card")
        self._icon.set(note.icon, note.tone)
        self._title.setText(note.title)
        self._copy.setVisible(note.copy is not None)
        self._planning.setVisible(note.fixes is None)
        for label, html in (self._words, note.html), (self._closing, note.closing_html):
            label.setText(html)
            label.setVisible(bool(html))
        if note.fixes != earlier.fixes:
            self._offers.fill(
                Offer(brief(fix.label), fix.effect, partial(self._apply, fix), first=not at)
                for at, fix in enumerate(note.fixes or ())
            )

    def _apply(self, fix: Fix) -> None:
        if self._document.recipe == self._planned_from:  # Or it would take back a later edit.
            self._document.edit(fix.planned)

    def _copy_note(self) -> None:
        if self._note.copy:
            self._note.copy()
