"""One operator: what it reads and writes, its kernel, and its mode."""

from PySide6.QtWidgets import QWidget

from quantlens._util import text
from quantlens.explain import Step
from quantlens.graph import Operator
from quantlens.ops import spec_for
from quantlens_gui.inspector import sentences
from quantlens_gui.inspector.card import CardContent, CardList
from quantlens_gui.inspector.precision import PrecisionPickers
from quantlens_gui.state.badge import Badge, badge_of
from quantlens_gui.state.document import Document
from quantlens_gui.widgets import markup
from quantlens_gui.widgets.basic import STRETCH, column

_MAX_LISTED = 40
_NOTE = Badge("information-outline", "muted", "")


class OperatorPage(QWidget):
    def __init__(self, document: Document) -> None:
        super().__init__()
        self._document = document
        self.precision, self._cards = PrecisionPickers(document), CardList(document)
        self.setLayout(column(2, self.precision, 2, self._cards, STRETCH))

    def show_subject(self, id: str) -> None:
        view = self._document.view
        snapshot = view.snapshot
        operator, decision = snapshot.graph.operators[id], snapshot.plan.operators[id]
        self.precision.show_operators([id])
        badge = badge_of(self._document, id)
        told = [(badge, each) for each in decision.reasons if not self._document.is_plan_pending]
        if passed_over := snapshot.prepared.left_alone.get(id):
            told.append((_NOTE, passed_over))
        cards = []
        for (icon, tone, *_), reason in told:
            words = sentences.sentence(view, Step(snapshot, operator.outputs, reason, ()))
            cards.append(CardContent(icon, tone, reason.cause.title, words))
        cards.append(
            CardContent("swap-vertical", "muted", "Reads and writes", self._operands(operator))
        )
        self._cards.show_cards(cards)

    def _operands(self, operator: Operator) -> str:
        view, spec = self._document.view, spec_for(operator)
        graph = view.snapshot.graph
        operands = [
            (spec.slot_names.get(slot) or spec.role(operator, slot, graph).capitalize(), id)
            for _, slot, id in operator.uses()
        ]
        operands += [("Gate", id) for id in operator.intermediates]
        operands += [("Output", id) for id in operator.outputs]
        lines = []
        for role, id in operands[:_MAX_LISTED]:
            badge = badge_of(self._document, id)
            cells = [
                markup.toned(role, "muted"),
                sentences.link_to(view, id),
                markup.toned(badge.word, badge.word_tone),
            ]
            lines.append("".join(f'<td style="padding:2px 10px 2px 0">{c}</td>' for c in cells))
        if more := len(operands[_MAX_LISTED:]):
            lines.append(f"<td>and {text.count(more, 'more', 'more')}</td>")
        return f'<table width="100%"><tr>{"</tr><tr>".join(lines)}</tr></table>'
