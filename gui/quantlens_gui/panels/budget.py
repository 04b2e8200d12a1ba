"""Searches for the recipe that best meets a budget, and hands on each one that it tries."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from quantlens._util.errors import InputError, QuantlensError
from quantlens._util.progress import Progress
from quantlens.explain import tuning_warnings
from quantlens.recipe import Recipe
from quantlens.recipe.kinds import parse_number
from quantlens.search import Budget, Point, Tuning, parse_size, tune
from quantlens.targets import TARGETS
from quantlens_gui.state.document import Document
from quantlens_gui.state.jobs import Job
from quantlens_gui.widgets.basic import Text, button, column, row
from quantlens_gui.widgets.fields import LineEdit, Picker
from quantlens_gui.widgets.job_progress import JobProgress


class _Kind(NamedTuple):
    words: str
    example: str
    parse: Callable[[str], float]


_KINDS = {
    "max_size": _Kind("Size of at most", "60 kB", parse_size),
    "max_latency": _Kind("Latency of at most", "0.8 (of the source's)", parse_number),
    "max_arena": _Kind("Arena of at most", "100 kB", parse_size),
    "min_agreement": _Kind("Agreement of at least", "95", parse_number),
    "min_sqnr": _Kind("Output SQNR of at least", "30 (dB)", parse_number),
    "max_drop": _Kind("Top-1 drop of at most", "1 (points)", parse_number),
}
_ABOUT = "The search gives each layer 4, 8 or 16 bits, or float, and lists the recipes it tries."
_STOPPED = "The search was stopped. The recipes that it had tried can be used."


class BudgetForm(QWidget):
    changed = Signal()  # `points`.
    _tried = Signal(object)  # From the search's thread.

    def __init__(self, document: Document) -> None:
        super().__init__()
        self._document = document
        self.job = Job(document.scheduler, "Searching within the budget")
        self.points: list[Point] = []  # By size.
        self._last: Tuning | None = None
        self._asked = Budget()
        self._outcome = self._running_text = _ABOUT
        self.kind = Picker(list(_KINDS), lambda kind: _KINDS[kind].words)
        self.kind.setAccessibleName("Kind of budget")
        self.limit = LineEdit(placeholderText=f"such as {_KINDS[self.kind.value].example}")
        self.limit.setAccessibleName("Budget")
        self.start = button("Search", self._start, icon="magnify")
        self.verdict = Text(_ABOUT, "muted", wrap=True)
        self.verdict.setMinimumWidth(1)
        form = row(Text("Budget", "heading"), self.kind, self.limit, self.start)
        self.setLayout(column(form, self.verdict, JobProgress(self.job), gap=5))

        self.kind.edited.connect(self.ask_for)
        self.limit.returnPressed.connect(self.start.click)
        self._tried.connect(self._add)
        document.analysis.reset.connect(self._forget)
        document.scheduler.changed.connect(self._show)

    def ask_for(self, kind: str) -> None:
        self.kind.show_value(kind)
        self.limit.setPlaceholderText(f"such as {_KINDS[kind].example}")
        self.limit.setFocus()

    def is_met_by(self, point: Point) -> bool:
        return self._asked.is_met(point)

    def _show(self) -> None:
        self.verdict.setText(self._running_text if self.job.is_running else self._outcome)
        self.start.setEnabled(not self.job.is_running)

    def _say(self, outcome: str) -> None:
        self._outcome = outcome
        self._show()

    def _forget(self) -> None:
        self.job.cancel()
        self.points, self._last = [], None
        self._say(_ABOUT)
        self.changed.emit()

    def _start(self) -> None:
        document = self._document
        workspace, start = document.workspace, document.recipe
        try:
            budget = self._budget()
        except InputError as error:
            self._say(str(error))
            return
        if self._last and any(each.recipe == start for each in self.points):
            start = self._last.start  # The tried recipe's rules would pin every type already.

        def search(progress: Progress) -> Tuning:
            # In a workspace of its own, so that no edit waits for it.
            return tune(workspace.independent(), start, budget, progress, self._tried.emit)

        self.limit.setModified(False)
        self._asked = budget
        self.points, self._running_text = [], f"Searching for {budget}."
        self.job.start(search, partial(self._finish, document.recipe), self._fail)
        self._say(_STOPPED)  # Unless it answers.
        self.changed.emit()

    def _budget(self) -> Budget:
        key, document = self.kind.value, self._document
        firmware = TARGETS[document.recipe.settings.target].firmware
        if document.sources.data is None:
            raise InputError("The search judges each recipe on samples. Choose data first.")
        if key == "max_arena" and not (firmware and firmware.runs_on_micro):
            raise InputError(
                "An arena is TFLite Micro's working memory. Set Target to tflm first, in the "
                "settings on the right."
            )
        try:
            value = _KINDS[key].parse(self.limit.text())
        except ValueError:
            raise InputError(
                f"That is not a budget. Give one such as {_KINDS[key].example}."
            ) from None
        return Budget(**{key: value})

    def _add(self, point: Point) -> None:
        if self.job.is_running:
            self.points = sorted([*self.points, point], key=lambda each: each.bytes)
            self.changed.emit()

    def _finish(self, recipe_at_start: Recipe, tuning: Tuning) -> None:
        self.points, self._last = list(tuning.points), tuning
        self._say(" ".join([tuning.verdict, *tuning_warnings(tuning)]))
        if self._document.recipe == recipe_at_start:  # Otherwise it would replace newer edits.
            self._document.edit(tuning.best.recipe)
        self.changed.emit()

    def _fail(self, error: Exception) -> None:
        self._say(str(error))
        if not isinstance(error, QuantlensError):
            self._document.failed.emit(error)
