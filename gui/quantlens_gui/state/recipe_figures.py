"""Size, agreement and running costs for the recipes that are being compared."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtCore import QObject, Signal

from quantlens._util.errors import QuantlensError
from quantlens._util.progress import Progress
from quantlens.recipe import Recipe
from quantlens.search import Point
from quantlens.search.points import judged_point, point_of
from quantlens.workspace import Workspace
from quantlens_gui.state.document import Document
from quantlens_gui.state.jobs import Job


class RecipeFigures(QObject):
    """They are measured one recipe at a time, on the samples that the header's verdict uses."""

    changed = Signal()

    def __init__(self, document: Document) -> None:
        super().__init__(document)
        self._document = document
        self._present_job = Job(document.scheduler, "Adding up the costs", quiet=True)
        self.job = Job(document.scheduler, "Measuring the named recipes")
        self.points: dict[Recipe, Point] = {}
        self._wanted: Sequence[Recipe] = ()
        self._measuring: Recipe | None = None  # It stays set if the user cancels the job.
        self._forget()
        document.analysis.reset.connect(self._forget)
        document.evaluation.changed.connect(self._take_present)

    @property
    def was_stopped(self) -> bool:
        return self._measuring is not None and not self.job.is_running

    def want(self, recipes: Sequence[Recipe]) -> None:
        """The first is the present recipe. Asking for none lets a stopped job start again."""
        self._wanted = recipes
        if recipes:
            self.points = {each: self.points[each] for each in recipes if each in self.points}
        if self._measuring in recipes[:1] or not (recipes or self.job.is_running):
            self.job.cancel()
            self._measuring = None
        self._take_present()
        self._measure_next()

    def _forget(self) -> None:
        self._present_job.cancel()
        self.job.cancel()
        self.points = {}
        self.failures: dict[Recipe, str] = {}
        self._workspace: Workspace | None = None
        self._measuring = None
        self.changed.emit()

    def _take_present(self) -> None:
        """The header has judged the present recipe, so that needs no further run."""
        evaluation, subject = self._document.evaluation, self._document.analysis.subject
        if not (self._wanted and subject and evaluation.outputs) or evaluation.outputs_stale:
            return
        snapshot, outputs = subject.view.snapshot, evaluation.outputs
        if snapshot.is_final and snapshot.recipe not in self.points:
            self._present_job.start(lambda _: point_of(snapshot, outputs), self._take)

    def _measure_next(self) -> None:
        document = self._document
        if self._measuring or not self._wanted or document.view.dataset is None:
            return
        known = {*self.points, *self.failures, document.recipe}
        if recipe := next((each for each in self._wanted if each not in known), None):
            self._measuring = recipe
            work = partial(self._measure, self._workspace or document.workspace, recipe)
            self.job.start(work, self._take_measured, partial(self._fail, recipe))

    def _measure(
        self, workspace: Workspace, recipe: Recipe, progress: Progress
    ) -> tuple[Workspace, Point]:
        own = workspace if workspace is self._workspace else workspace.independent()
        return own, judged_point(own, recipe, progress)

    def _take_measured(self, answer: tuple[Workspace, Point]) -> None:
        self._workspace, self._measuring = answer[0], None
        self._take(answer[1])

    def _take(self, point: Point) -> None:
        self.points[point.recipe] = point
        self._measure_next()
        self.changed.emit()

    def _fail(self, recipe: Recipe, error: Exception) -> None:
        self.failures[recipe], self._measuring = str(error), None
        self._measure_next()
        self.changed.emit()
        if not isinstance(error, QuantlensError):
            self._document.failed.emit(error)
