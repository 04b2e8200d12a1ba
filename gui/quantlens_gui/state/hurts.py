"""What hurts the task, and the fixes for one tensor of those. They are found only while shown."""

from functools import partial

from PySide6.QtCore import QObject, Signal

from quantlens._util.errors import QuantlensError
from quantlens._util.progress import Progress
from quantlens.calibrate.sensitivity import Sensitivities, Sensitivity
from quantlens.calibrate.sensitivity.weights import sensitivity_of_weights
from quantlens.explain import Fix, Hurt, hurt_fixes, what_hurt
from quantlens.graph import TensorId
from quantlens_gui.state.analysis import Analysis, Subject
from quantlens_gui.state.jobs import Job, Queue, Scheduler


class Hurts(QObject):
    changed = Signal()
    fixes_changed = Signal()

    def __init__(self, analysis: Analysis, scheduler: Scheduler) -> None:
        super().__init__(analysis)
        self._analysis, self._scheduler = analysis, scheduler
        self.ranking_job = Job(scheduler, "Finding what hurts", Queue.WORKSPACE)
        self.fixes_job = Job(scheduler, "Trying fixes", Queue.WORKSPACE)
        self.is_wanted = self._was_trying = False
        self._asked: Hurt | None = None  # The one whose fixes are being tried.
        self._forget()
        analysis.settled.connect(self._rank)
        analysis.stopped.connect(self._stop)
        analysis.reset.connect(self._forget)
        scheduler.changed.connect(self._notice_the_end)

    def want(self, wanted: bool) -> None:
        self.is_wanted = wanted
        if wanted:
            self._rank()
        else:
            self.fixes_job.cancel()
            self._asked = None
        self.fixes_changed.emit()

    def give_way(self) -> None:
        """Start again behind the work that has been queued meanwhile, such as an export."""
        asked = self._asked if self.fixes_job.is_running else None
        if self.ranking_job.is_running:
            self.ranking_job.cancel()
            self._rank()
        elif asked:
            self._asked = None
            self.fixes(asked)

    def fixes(self, hurt: Hurt) -> list[Fix]:
        """Those that have been tried so far. Asking cancels the question about another tensor."""
        subject = self._analysis.subject
        if subject and not self.is_stale and hurt not in self._answered and hurt != self._asked:
            self._asked = hurt
            snapshot, ranked = subject.view.snapshot, self.ranked
            known, weighed = self.sensitivities, self._of_weights
            found = self._fixes[hurt] = list[Fix]()

            def work(progress: Progress) -> None:
                if of_weights := sensitivity_of_weights(snapshot.graph, hurt.id, known):
                    weighed[hurt.id] = of_weights
                    self._scheduler.posted.emit(self.changed.emit)
                for fix in hurt_fixes(subject.workspace, snapshot, hurt, ranked, progress):
                    found.append(fix)
                    self._scheduler.posted.emit(self.fixes_changed.emit)

            self._was_trying = True
            self.fixes_job.start(work, lambda _: self._answered.add(hurt))
        return list(self._fixes.get(hurt, ()))

    def sensitivity(self, id: TensorId) -> Sensitivity | None:
        """That of weights is known once their fixes have been asked for."""
        return self.sensitivities.tensors.get(id) or self._of_weights.get(id)

    def has_all_fixes(self, hurt: Hurt) -> bool:
        return hurt in self._answered

    def _notice_the_end(self) -> None:
        was_trying, self._was_trying = self._was_trying, self.fixes_job.is_running
        if was_trying and not self._was_trying:
            self.fixes_changed.emit()

    def _forget(self) -> None:
        self.ranked: tuple[Hurt, ...] = ()
        self.sensitivities = Sensitivities()
        self._stop()

    def _stop(self) -> None:
        self.ranking_job.cancel()
        self.fixes_job.cancel()
        self.is_stale, self.why_not = True, ""
        self._fixes: dict[Hurt, list[Fix]] = {}
        self._of_weights: dict[TensorId, Sensitivity] = {}
        self._answered: set[Hurt] = set()
        self._asked = None
        self.changed.emit()

    def _rank(self) -> None:
        subject = self._analysis.subject
        if not (subject and self.is_wanted and self.is_stale) or self.ranking_job.is_running:
            return
        if subject.view.dataset is None:
            self._give_up("Choose data to see what hurts.")
        elif subject.view.snapshot.pending:
            self._give_up("What hurts is found once the ranges are measured.")
        else:
            self.ranking_job.start(partial(_ranking, subject), self._take, self._fail)

    def _take(self, answer: tuple[tuple[Hurt, ...], Sensitivities]) -> None:
        self.ranked, self.sensitivities = answer
        self.is_stale, failure = False, self.sensitivities.failure
        self.why_not = f"What hurts cannot be measured, since {failure}." if failure else ""
        self.changed.emit()

    def _fail(self, error: Exception) -> None:
        self._give_up(str(error))
        if not isinstance(error, QuantlensError):
            self._scheduler.failed.emit(error)

    def _give_up(self, why: str) -> None:
        self.ranked, self.why_not = (), why
        self.changed.emit()


def _ranking(subject: Subject, progress: Progress) -> tuple[tuple[Hurt, ...], Sensitivities]:
    workspace, snapshot = subject.workspace, subject.view.snapshot
    ranked = what_hurt(workspace, snapshot, progress)
    known = workspace.bound(snapshot.recipe.settings).measurements
    return ranked, known.sensitivities(snapshot.graph)
