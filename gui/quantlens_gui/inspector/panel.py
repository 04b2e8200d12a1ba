"""The inspector's frame: the title, and a page for a tensor, an operator or a group of them."""

from PySide6.QtWidgets import QWidget

from quantlens._util import text
from quantlens.plan import Status
from quantlens_gui.inspector.operator_page import OperatorPage
from quantlens_gui.inspector.precision import GroupPage
from quantlens_gui.inspector.tensor_page import TensorPage
from quantlens_gui.state.badge import badge_of
from quantlens_gui.state.document import Document
from quantlens_gui.widgets import markup
from quantlens_gui.widgets.basic import (
    PADDING,
    STRETCH,
    ElidedText,
    Icon,
    RichText,
    Text,
    bar,
    column,
    copy_text,
    icon_button,
    line,
    row,
    scrolling,
)


class Inspector(QWidget):
    def __init__(self, document: Document) -> None:
        super().__init__()
        self._document = document
        self._shown_key: str | None = None
        self.back = icon_button("arrow-left", "Back", document.selection.go_back)
        self.title = ElidedText("", "title")
        self._copy = icon_button("content-copy", "Copy the full name", self._copy_name)
        self._icon, self.verdict = Icon(), RichText(wrap=False)
        self._stale = Text("stale ·", "muted")
        self._stale.hide()
        self.tensor, self.operator = TensorPage(document), OperatorPage(document)
        self.group = GroupPage(document)
        status = row(self._stale, self._icon, self.verdict)
        top = bar(self.back, self.title, self._copy, STRETCH, status, left=12)
        pages = column(
            self.tensor, self.operator, self.group, gap=0, margins=(PADDING, 8, PADDING, 12)
        )
        self._area = scrolling(pages)
        self.setLayout(column(top, line(), self._area, gap=0))
        document.changed.connect(self._show)
        document.planning.stale_timer.changed.connect(self._stale.setVisible)
        document.selection.changed.connect(self._show)
        document.selection.group_changed.connect(self._show)

    def _show(self) -> None:
        view, key = self._document.view, self._document.selection.key or ""
        is_tensor, is_operator = key in view.snapshot.tensors, key in view.snapshot.graph.operators
        if group := self._document.selected_operators:
            is_tensor = is_operator = False
        self.group.setVisible(bool(group))
        self.back.setEnabled(self._document.selection.can_go_back)
        self.tensor.setVisible(is_tensor)
        self.operator.setVisible(is_operator)
        for part in self._copy, self._icon, self.verdict:
            part.setVisible(is_tensor or is_operator)
        if group:
            titles = self._document.selection.group_title, text.count(len(group), "operator")
            self.title.setText(": ".join(filter(None, titles)))
            self.title.setToolTip("")
            self.group.show_operators(group)
            return
        if not is_tensor and not is_operator:
            self.title.setText("Select a tensor or an operator")
            return
        self.title.setText(view.label(key))
        self.title.setToolTip(markup.tooltip(view.full_name(key)))
        badge = badge_of(self._document, key, flagged=False)
        words = badge.word
        if is_tensor and not self._document.is_plan_pending:
            decision, dtype = view.snapshot.decision(key), view.snapshot.tensors[key].dtype
            if decision.status is Status.QUANTIZED:
                words = f"{dtype} → {decision.encoding.dtype}"
            elif decision.status is not Status.REMOVED:
                words = f"stays {decision.encoding.dtype}"
        self._icon.set("check" if badge.tone == "accent" else badge.icon, badge.tone)
        self.verdict.setText(markup.toned(words, badge.word_tone, bold=True))
        (self.tensor if is_tensor else self.operator).show_subject(key)
        if key != self._shown_key:
            self._shown_key = key
            self._area.verticalScrollBar().setValue(0)

    def _copy_name(self) -> None:
        copy_text(self._document.view.full_name(str(self._document.selection.key)))
