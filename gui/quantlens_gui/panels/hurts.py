"""The ranked list of what hurts the task, with the fixes for the selected tensor."""

from collections.abc import Sequence

from PySide6.QtGui import QHideEvent, QShowEvent
from PySide6.QtWidgets import QWidget

from quantlens.explain import Hurt
from quantlens_gui.inspector.card import CardContent, CardList
from quantlens_gui.plots.share_bar import ShareBar
from quantlens_gui.state.document import Document
from quantlens_gui.state.outline import abbreviate
from quantlens_gui.widgets import markup
from quantlens_gui.widgets.basic import column
from quantlens_gui.widgets.table import Table
from quantlens_gui.widgets.table_model import RIGHT, Column, Rows, Span

NAME, CAUSE, SHARE, BAR = range(4)
_STOPPED = "Measuring was stopped. Open this tab again to go on."
_CAUSES = {
    "rounding": "Its integer steps are too coarse for the values that matter.",
    "clipping": "Its range cuts off values that matter.",
    "weights": "Rounding these weights costs the task.",
    "shared range": "It widens a range that other tensors must share, so their steps are coarse.",
}


class HurtRows(Rows):
    columns = (
        Column("Tensor"),
        Column("Cause", "shared range0"),
        Column("Share", "100.0%00", RIGHT, "Of the task's loss, as its gradients predict it."),
        Column("of the loss", "0" * 11),
    )

    def __init__(self, document: Document) -> None:
        super().__init__()
        self._document = document

    def key(self, row: Hurt) -> str:
        return row.id

    def cell(self, row: Hurt, column: int) -> Sequence[Span]:
        view = self._document.view
        if column == NAME:
            owner = view.outline.owner(row.id)
            where = [Span(view.label(owner), "muted")] if owner else []
            return Span(view.outline.short(row.name), is_name=True), *where
        if column == CAUSE:
            return [Span(row.cause, "muted")]
        if column == SHARE:
            return [Span(f"{row.share:.1%}", bold=True)]
        return [Span(draw=ShareBar(row.share / self.rows[0].share, "amber_bars"))]

    def tip(self, row: Hurt, column: int) -> Sequence[str]:
        return [row.name, _CAUSES.get(row.cause, "")]

    def copied(self, row: Hurt) -> Sequence[str | float]:
        return [row.name, row.cause, row.share]


class HurtsPanel(QWidget):
    def __init__(self, document: Document) -> None:
        super().__init__()
        self._document = document
        self._was_trying = False
        self.rows = HurtRows(document)
        self.table = Table(self.rows, "What hurts")
        self.fixes = CardList(document)
        self.fixes.setContentsMargins(12, 8, 12, 10)
        self.setLayout(column(self.table, self.fixes, gap=0, grow=self.table))

        self.table.chosen.connect(document.selection.select)
        document.hurts.changed.connect(self._show)
        document.hurts.fixes_changed.connect(self._offer_fixes)
        document.evaluation.changed.connect(self._offer_fixes)
        document.selection.changed.connect(self._show)
        document.scheduler.changed.connect(self._show_activity)

    def showEvent(self, event: QShowEvent) -> None:
        self._document.hurts.want(True)
        self._show()

    def hideEvent(self, event: QHideEvent) -> None:
        self._document.hurts.want(False)

    def _show(self) -> None:
        if not self.isVisible():
            return
        hurts = self._document.hurts
        self.table.set_stale(hurts.is_stale)
        self.rows.set_rows(hurts.ranked)
        self.table.follow(self._document.selection.key)
        self._show_activity()
        self._offer_fixes()

    def _show_activity(self) -> None:
        document, hurts = self._document, self._document.hurts
        if hurts.why_not or not hurts.is_stale:
            words = hurts.why_not or "Nothing that this plan rounds is predicted to hurt the task."
        elif document.busy or document.analysis.about_to_evaluate:
            words = "Measuring how much the task depends on each tensor…"
        else:
            words = _STOPPED
        if words != self.table.empty_text:
            self.table.empty_text = words
            self.table.refresh()
        if hurts.fixes_job.is_running != self._was_trying:
            self._was_trying = hurts.fixes_job.is_running
            self._offer_fixes()

    def _offer_fixes(self) -> None:
        self.fixes.show_cards([self._card()] if self.rows.rows and self.isVisible() else [])

    def _card(self) -> CardContent:
        document, hurts = self._document, self._document.hurts
        hurt = next((each for each in hurts.ranked if each.id == document.selection.key), None)
        if hurts.is_stale:
            return CardContent("timer-sand", "muted", "The list is from before the last edit")
        if hurt is None:
            return CardContent("cursor-default-click", "muted", "Select a tensor to try its fixes")
        fixes, closing = hurts.fixes(hurt), ""
        if not hurts.has_all_fixes(hurt):
            closing = "Running the model with each fix…" if hurts.fixes_job.is_running else _STOPPED
        elif not fixes:
            closing = "No single fix applies here. The search may still help."
        elif document.view.snapshot.choice.has_additions:
            closing = "The search runs again after a fix, so the result may differ from this."
        name = markup.shortened(abbreviate(document.view.label(hurt.id)), 44)
        return CardContent(
            *("wrench", "accent", f"Fixes for {name}"),
            markup.toned(_CAUSES.get(hurt.cause, ""), "muted", pixels=12),
            fixes,
            markup.toned(closing, "muted", pixels=12) if closing else "",
            best=max(fixes, key=lambda each: each.agreement or 0, default=None),
        )
