"""Setting the precision of one operator, or of many at once."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

from PySide6.QtWidgets import QWidget

from quantlens._util import text
from quantlens.explain import hand_tuning
from quantlens.graph import OperatorId
from quantlens.recipe.settings import MODES
from quantlens_gui.inspector import sentences
from quantlens_gui.inspector.card import CardContent, CardList
from quantlens_gui.state.document import Document
from quantlens_gui.widgets import markup
from quantlens_gui.widgets.basic import STRETCH, Text, column, row
from quantlens_gui.widgets.fields import Picker

WEIGHT_BITS = (8, 4)
_AS_THE_MODEL = "as the model"


class PrecisionPickers(QWidget):
    """A choice writes rules for all the operators, as one undo step."""

    def __init__(self, document: Document) -> None:
        super().__init__()
        self._document = document
        self._operators: Sequence[OperatorId] = ()
        self.mode = Picker([None, *MODES], lambda mode: mode or _AS_THE_MODEL)
        self.bits = Picker([None, *WEIGHT_BITS], lambda bits: str(bits or _AS_THE_MODEL))
        self._pickers = {"mode": self.mode, "weight_bits": self.bits}
        for (key, picker), name in zip(self._pickers.items(), ("Mode", "Weight bits"), strict=True):
            picker.setAccessibleName(name)
            picker.setPlaceholderText("mixed")
            picker.edited.connect(partial(self._set, key))
        self.setLayout(row(Text("Mode"), self.mode, 8, Text("Weight bits"), self.bits, STRETCH))

    def show_operators(self, ids: Sequence[OperatorId]) -> None:
        self._operators, snapshot = ids, self._document.view.snapshot
        selection, operators = snapshot.selection, snapshot.graph.operators
        modes = {
            selection.settings(operators[id]).mode if id in selection.mode_rules else None
            for id in ids
        }
        bits = {selection.settings(operators[id]).weight_bits for id in ids}
        self.mode.show_value(modes.pop() if len(modes) == 1 else "mixed")
        if bits == {snapshot.recipe.settings.weight_bits}:
            self.bits.show_value(None)
        else:
            self.bits.show_value(bits.pop() if len(bits) == 1 else "mixed")

    def _set(self, key: str, value: object) -> None:
        document = self._document
        document.edit(hand_tuning.with_setting(document.editable, self._operators, key, value))


class GroupPage(QWidget):
    """The inspector's page for several operators."""

    def __init__(self, document: Document) -> None:
        super().__init__()
        self._document = document
        self.precision, self._cards = PrecisionPickers(document), CardList(document)
        self.setLayout(column(2, self.precision, 2, self._cards, STRETCH))

    def show_operators(self, ids: Sequence[OperatorId]) -> None:
        view = self._document.view
        operators = view.snapshot.graph.operators
        self.precision.show_operators(ids)
        kinds = Counter(operators[id].display_kind for id in ids)
        kernels = Counter(view.snapshot.plan.operators[id].kernel for id in ids)
        lines = [
            f"From {sentences.link_to(view, ids[0])} to {sentences.link_to(view, ids[-1])}.",
            markup.plain(f"Kinds: {_counted(kinds)}."),
            markup.plain(f"Kernels now: {_counted(kernels)}."),
        ]
        title = "A choice above sets them all, as one undo step"
        self._cards.show_cards([CardContent("select-group", "muted", title, "<br>".join(lines))])


def _counted(counts: Counter[str]) -> str:
    return text.listing(f"{count:,} {name}" for name, count in counts.most_common())
