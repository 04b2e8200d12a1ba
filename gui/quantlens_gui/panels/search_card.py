"""The button that runs the search, its progress, and what it did."""

from functools import partial

from PySide6.QtWidgets import QFrame

from quantlens._util import text
from quantlens._util.errors import QuantlensError
from quantlens._util.progress import Progress
from quantlens.recipe import Recipe
from quantlens.recipe.settings.values import assignments
from quantlens.search.repair import as_steps, find_repair
from quantlens.workspace import Choice
from quantlens_gui.state.document import Document
from quantlens_gui.state.jobs import Job
from quantlens_gui.widgets.basic import STRETCH, Text, button, column, row
from quantlens_gui.widgets.job_progress import JobProgress

_ABOUT = (
    "The search tries the accuracy methods, and then widens the fewest operators that keep the "
    "task. Each setting and rule that it adds is one undo step."
)
_SEARCHING = "You can go on editing while it searches."
_STOPPED = "The search was stopped, and has changed nothing."


class SearchCard(QFrame):
    def __init__(self, document: Document) -> None:
        super().__init__()
        self._document = document
        self.job = Job(document.scheduler, "Searching")
        self._found: Choice | None = None  # It waits for the user, who has edited meanwhile.
        self._outcome = ""
        self.start = button("Repair automatically", self.run, "primary", "auto-fix")
        self.words = Text(_ABOUT, "muted", wrap=True)
        self.words.setMinimumWidth(1)
        self.progress = JobProgress(self.job)
        about = column(self.words, self.progress, gap=4)
        self.setProperty("look", "card")
        self.setLayout(
            row(column(self.start, STRETCH), about, gap=12, margins=(10, 9, 12, 9), grow=about)
        )
        document.analysis.reset.connect(self._forget)
        document.stepped.connect(self._drop_outcome)
        document.changed.connect(self._show)
        document.scheduler.changed.connect(self._show)

    def run(self) -> None:
        document = self._document
        workspace, recipe, snapshot = document.workspace, document.recipe, document.view.snapshot

        def search(progress: Progress) -> Choice:
            # In a workspace of its own, so that no edit waits for it.
            return find_repair(workspace.independent(), recipe, progress)

        if self._found:
            self._apply(self._found)
        elif snapshot.recipe == recipe and snapshot.is_searched and snapshot.choice.steps:
            self._apply(snapshot.choice)
        elif not self.job.is_running:
            self._outcome = _STOPPED  # Unless it answers.
            self.job.start(search, partial(self._finish, recipe), self._fail)
        self._show()

    def _finish(self, searched: Recipe, choice: Choice) -> None:
        if self._document.recipe == searched or not choice.has_additions:
            self._apply(choice)
        else:
            self._found = choice

    def _apply(self, choice: Choice) -> None:
        steps = as_steps(choice, self._document.recipe)
        self._document.edit_in_steps(steps)
        self._found, self._outcome = None, _outcome(choice, len(steps))

    def _fail(self, error: Exception) -> None:
        self._outcome = str(error)
        if not isinstance(error, QuantlensError):
            self._document.failed.emit(error)

    def _forget(self) -> None:
        self.job.cancel()
        self._found, self._outcome = None, ""

    def _drop_outcome(self) -> None:
        if not self.job.is_running:
            self._outcome = ""

    def _show(self) -> None:
        if not self._document.is_open:
            return
        snapshot, title = self._document.view.snapshot, "Repair automatically"
        if self.job.is_running:
            words = _SEARCHING
        elif self._found:
            title = "Add the search's steps"
            words = f"For the recipe before your edits, the search found {_additions(self._found)}."
        elif snapshot.is_searched and snapshot.choice.has_additions and not self._outcome:
            title = "Add the search's steps"
            words = (
                f"effort={snapshot.recipe.settings.effort} has searched already, and the export "
                f"has {_additions(snapshot.choice)}. Add them to the recipe to edit or undo each."
            )
        else:
            words = self._outcome or _ABOUT
        self.words.setText(words)
        self.start.setText(f" {title}")
        self.start.setEnabled(not self.job.is_running)


def _additions(choice: Choice) -> str:
    settings = [assignments({key: value}) for key, value in choice.settings.items()]
    rules = ["rules that widen operators"] if choice.rules else []
    return text.listing([*settings, *rules])


def _outcome(choice: Choice, steps: int) -> str:
    known = [each.agreement for each in choice.steps if each.is_kept and each.agreement is not None]
    if not steps:
        found = f"Agreement is {known[0]:.1f} on its own samples, and it" if known else "It"
        return f"The search added nothing. {found} found no step that is needed and helps."
    gain = (
        f" Agreement on its own samples went from {known[0]:.1f} to {known[-1]:.1f}."
        if known
        else ""
    )
    added = f"The search added {_additions(choice)}, as {text.count(steps, 'undo step')}."
    return " ".join([added + gain, *choice.warnings])
