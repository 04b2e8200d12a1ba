"""The strip under the toolbar: whether the export still does its task, and what it costs."""

from typing import NamedTuple

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QFrame, QWidget

from quantlens._util import text
from quantlens.metrics import Verdict
from quantlens.metrics.verdict import Outcome
from quantlens.workspace.obstacles import NoRanges
from quantlens_gui.state.document import Document
from quantlens_gui.state.view import Stage
from quantlens_gui.widgets import markup
from quantlens_gui.widgets.basic import (
    PADDING,
    ElidedText,
    Icon,
    RichText,
    Text,
    button,
    column,
    line,
    row,
    set_look,
)
from quantlens_gui.widgets.markup import toned

_HEIGHT = 52
_SEARCHING = "The search looks for a recipe that keeps the task. Set Effort to fast to skip it."
_NOT_JUDGED = "The quantized model has not been judged."
_SLOWER = 1.1  # A brief timing cannot tell a smaller ratio from 1.
LOOKS = {
    Outcome.KEEPS: ("check-circle", "accent"),
    Outcome.LOSES_SOME: ("alert", "amber"),
    Outcome.FAILS: ("close-octagon", "error"),
    Outcome.UNPROVEN: ("help-circle", "amber"),
}
_ABOUT_AGREEMENT = "How well the export does what the float model does, from 0 to 100, on LiteRT."


class _Message(NamedTuple):
    icon: str
    tone: str
    headline: str
    detail: str


class Figure(QWidget):
    """A figure of the export, after the source's."""

    def __init__(self, title: str, tip: str) -> None:
        super().__init__()
        self.title, self.value = Text(title, "caption"), RichText(wrap=False)
        self.setToolTip(markup.tooltip(tip))
        self.setLayout(row(line(vertical=True), column(self.title, self.value, gap=0), gap=14))

    def show_change(self, before: str, after: str, tone: str, note: str = "") -> None:
        start = toned(f"{before} → ", "muted", pixels=12) if before else ""
        end = toned(f" {note}", "muted", pixels=12) if note else ""
        self.value.setText(start + toned(after, tone, bold=True, pixels=15) + end)


class VerdictBar(QFrame):
    outputs_wanted = Signal()
    repair_wanted = Signal()

    def __init__(self, document: Document) -> None:
        super().__init__()
        self._document = document
        self._icon = Icon(size=26)
        self.headline, self.detail = ElidedText("", "title"), ElidedText("", "muted")
        self.see = button("See outputs", self.outputs_wanted.emit)
        self.repair = button("Repair it", self.repair_wanted.emit)
        self.agreement = Figure("Agreement", _ABOUT_AGREEMENT)
        self.score = Figure("", "The score of each model against the labels or the text.")
        self.sizes = Figure("Size", "The source file, and the model that an export will write.")
        self.latency = Figure(
            "Latency",
            "One run on one core of this computer, timed briefly. Amber means slower.",
        )
        self.arena = Figure("Arena", "The working memory that each model needs on TFLite Micro.")
        words = column(self.headline, self.detail, gap=0)
        figures = row(self.agreement, self.score, self.sizes, self.latency, self.arena, gap=14)
        self.setFixedHeight(_HEIGHT)
        self.setLayout(
            row(
                *(self._icon, words, self.see, self.repair, 2, figures),
                gap=10,
                margins=(PADDING, 7, PADDING, 7),
                grow=words,
            )
        )
        document.changed.connect(self._show)
        document.evaluation.changed.connect(self._show)
        document.scheduler.changed.connect(self._show_message)
        document.planning.stale_timer.changed.connect(self._show)

    def _show(self) -> None:
        if self._document.is_open:
            self._show_message()
            self._show_agreement()
            self._show_size()
            self._show_cost()

    def _show_message(self) -> None:
        if not self._document.is_open:
            return
        message = self._message()
        self._icon.set(message.icon, message.tone)
        set_look(self, f"{message.tone} verdict")
        set_look(self.headline, f"{message.tone} title")
        self.headline.setText(message.headline)
        self.detail.setText(message.detail)
        self.detail.setToolTip(markup.tooltip(message.detail))

    def _message(self) -> _Message:
        evaluation = self._document.evaluation
        verdict = evaluation.verdict
        if evaluation.why_not:
            return _Message("help-circle-outline", "muted", _NOT_JUDGED, evaluation.why_not)
        if evaluation.outputs_stale:
            headline = "The verdict is out of date." if verdict else "There is no verdict yet."
            return _Message("timer-sand", "muted", headline, self._what_happens())
        if verdict is None:
            detail = "The float model itself gives NaN for every sample."
            return _Message("help-circle", "amber", _NOT_JUDGED, detail)
        detail = _evidence(verdict)
        if not self._document.view.snapshot.is_searched:
            detail = f"The search has not finished, so an export may do better. {detail}"
        return _Message(*LOOKS[verdict.outcome], f"{verdict.headline}.", detail)

    def _what_happens(self) -> str:
        document = self._document
        if document.previewing:
            return "Let go of the handle, and the result is judged."
        if work := document.scheduler.status:
            if document.view.next_stage is Stage.REFINE and not document.view.snapshot.is_searched:
                return f"{_SEARCHING} {work.text}"
            return work.text
        if document.analysis.about_to_evaluate:
            return "The result is about to be judged."
        return "Judging was stopped. Resume it in the status bar."

    def _show_agreement(self) -> None:
        evaluation = self._document.evaluation
        verdict, is_stale = evaluation.verdict, evaluation.outputs_stale
        self.see.setVisible(verdict is not None)
        is_poor = verdict is not None and verdict.outcome in (Outcome.LOSES_SOME, Outcome.FAILS)
        self.repair.setVisible(is_poor)
        self.agreement.setVisible(verdict is not None)
        self.score.setVisible(bool(verdict and verdict.score))
        if verdict is None:
            return
        tone = "text" if verdict.outcome is Outcome.KEEPS else LOOKS[verdict.outcome][1]
        tone = "disabled" if is_stale else tone
        figure = "–" if verdict.agreement is None else f"{verdict.agreement:.1f}"
        self.agreement.show_change("", figure, tone, "" if is_stale else self._gain(verdict))
        self.agreement.setToolTip(markup.tooltip(verdict.sentence, _ABOUT_AGREEMENT))
        if score := verdict.score:
            self.score.title.setText(f"{score.name[0].upper()}{score.name[1:]}")
            self.score.show_change(_score(score.reference), _score(score.other), tone)

    def _gain(self, verdict: Verdict) -> str:
        """Over the recipe that the diff compares with, if that was judged."""
        baseline = self._document.view.baseline_recipe
        before = self._document.evaluation.agreement_of.get(baseline) if baseline else None
        if before is None or verdict.agreement is None or abs(verdict.agreement - before) < 0.05:
            return "of 100"
        return f"{verdict.agreement - before:+.1f}".replace("-", "−")

    def _show_size(self) -> None:
        document = self._document
        snapshot = document.view.snapshot
        after, tone = text.byte_size(snapshot.summary.estimated_bytes), "text"
        if document.is_plan_pending or document.planning.stale_timer.is_stale:
            after, tone = "…", "muted"
        elif isinstance(snapshot.obstacle, NoRanges):
            after, tone = "–", "muted"
        self.sizes.show_change(text.byte_size(snapshot.summary.source_bytes), after, tone)

    def _show_cost(self) -> None:
        evaluation = self._document.evaluation
        cost, tone = evaluation.cost, "disabled" if evaluation.cost_stale else "text"
        self.latency.setVisible(bool(cost and cost.latency))
        self.arena.setVisible(bool(cost and cost.arenas))
        if cost and (latency := cost.latency):
            times = latency.reference_ms, latency.other_ms
            unit, factor = ("ms", 1) if max(times) >= 1 else ("µs", 1000)
            before, after = (text.number(factor * ms, 3) for ms in times)
            is_slower = tone == "text" and latency.spread[0] > _SLOWER
            self.latency.show_change(before, f"{after} {unit}", "amber" if is_slower else tone)
        if cost and cost.arenas:
            before, after = map(text.byte_size, cost.arenas)
            self.arena.show_change(before, after, tone)


def _score(value: float) -> str:
    """A ruined model's perplexity can have thirty digits."""
    return f"{value:.1f}" if value < 1000 else text.number(value, 3)


def _evidence(verdict: Verdict) -> str:
    if verdict.agreement is None:
        return f"The float model finds nothing in any of the {verdict.judged_on}. Check the data."
    empty = f" In {verdict.empty:,}, the float model finds nothing." if verdict.empty else ""
    return f"Judged by {verdict.measure}, on {verdict.judged_on}.{empty}"
