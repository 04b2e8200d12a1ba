"""The parts of a card: a heading, linked sentences, and buttons for fixes."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtWidgets import QWidget

from quantlens.advice import Fix
from quantlens_gui.kit.offer import Offer
from quantlens_gui.kit.widgets import Glyph, Item, Rich, Text, column, frame, row
from quantlens_gui.state.document import Document
from quantlens_gui.state.outline import brief


def card(icon: str, tone: str, title: str, *body: Item, aside: Item = 0) -> QWidget:
    heading = Text(title, "heading", wrap=True)
    top = row(Glyph(icon, tone), heading, aside, grow=heading)
    layout = column(top, *body, gap=5, margins=(12, 9, 12, 10))
    return frame(layout, "amber card" if tone == "amber" else "card")


def paragraph(document: Document, html: str) -> Rich:
    label = Rich(html)
    label.followed.connect(document.focus.follow_link)
    return label


def offers(document: Document, fixes: Sequence[Fix] | None) -> list[QWidget]:
    """None stands for fixes that are still being planned."""
    if fixes is None:
        return [Text("Planning fixes…", "muted")]
    planned_from = document.view.snapshot.recipe

    def apply(fix: Fix) -> None:
        if document.recipe == planned_from:  # Or it would take back a later edit.
            document.edit(fix.planned)

    return [
        Offer(brief(fix.label), fix.effect, partial(apply, fix), first=fix is fixes[0])
        for fix in fixes
    ]
