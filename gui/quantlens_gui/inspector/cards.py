from quantlens_gui.inspector import sentences
from quantlens_gui.kit.widgets import *


def card(icon, tone, title, *body):
    return frame(
        column(
            row(Glyph(icon, tone), Text(title, "heading"), STRETCH),
            *body,
            gap=6,
            margins=(14, 10, 14, 10),
        ),
        "amber card" if tone == "amber" else "card",
    )


def paragraph(document, html):
    r = Rich(html)
    r.followed.connect(document.focus.follow_link)
    return r


class Cards(Slot):
    def __init__(self, d):
        super().__init__()
        self.d = d

    def show_subject(self, id):
        v = self.d.view
        s = self.d.standing(id)
        self.fill(
            [
                card(s.icon, s.tone, r.cause.title, paragraph(self.d, sentences.message(v, r)))
                for r in v.snapshot.reasons(id)
            ]
        )
