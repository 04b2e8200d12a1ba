"""The verdict and the cost, found again after each edit. The old figures stay, marked as stale."""

from functools import partial

from PySide6.QtCore import QObject, Signal

from quantlens._util.errors import QuantlensError
from quantlens.explain import layer_errors
from quantlens.metrics import Comparison, Verdict
from quantlens.metrics.layers.errors import LayerError
from quantlens.recipe import Recipe
from quantlens.workspace.brief_cost import BriefCost, brief_cost
from quantlens.workspace.obstacles import NoRanges
from quantlens_gui.state.analysis import Analysis
from quantlens_gui.state.jobs import Job, Queue, Scheduler
from quantlens_gui.state.view import View

JUDGING = "Judging the result"
_NO_DATA = "Choose data to see whether the quantized model still does its task."


class Evaluation(QObject):
    changed = Signal()

    def __init__(self, analysis: Analysis, scheduler: Scheduler) -> None:
        super().__init__(analysis)
        self._analysis = analysis
        self._outputs_job = Job(scheduler, JUDGING, Queue.ANALYSIS)
        self._cost_job = Job(scheduler, "Timing", Queue.ANALYSIS, quiet=True)
        self._layers_job = Job(scheduler, "Measuring each layer", Queue.ANALYSIS)
        self._wants_layers: set[object] = set()
        self._forget()
        analysis.started.connect(self._start)
        analysis.settled.connect(self._measure)
        analysis.stopped.connect(self._stop)
        analysis.reset.connect(self._forget)

    @property
    def verdict(self) -> Verdict | None:
        return self.outputs.verdict if self.outputs else None

    def want_layers(self, asker: object, wanted: bool) -> None:
        """They cost three runs a sample, so they are measured only while a panel shows them."""
        if wanted:
            self._wants_layers.add(asker)
            self._measure()
        else:
            self._wants_layers.discard(asker)
        if not self._wants_layers:
            self._layers_job.cancel()

    def _forget(self) -> None:
        self.outputs: Comparison | None = None
        self.layers: dict[str, LayerError] = {}  # By the id of a layer's output.
        self.cost: BriefCost | None = None
        self.why_not = ""
        self.agreement_of: dict[Recipe, float] = {}  # Of every step that was judged.
        self._stop()

    def _stop(self) -> None:
        self._outputs_job.cancel()
        self._cost_job.cancel()
        self._layers_job.cancel()
        self.outputs_stale = self.cost_stale = self.layers_stale = True
        if self.why_not != _NO_DATA:  # No edit changes that.
            self.why_not = ""
        self.changed.emit()

    def _start(self, view: View) -> None:
        self.why_not = _why_not(view)
        if self.why_not:
            self.outputs, self.layers = None, {}
        if not _can_be_exported(view):
            self.cost = None
        self.changed.emit()

    def _measure(self) -> None:
        if self._analysis.subject is None:
            return
        view = self._analysis.subject.view
        workspace, snapshot = view.workspace, view.snapshot
        settings, can_judge = snapshot.recipe.settings, not self.why_not
        if can_judge and self.outputs_stale and not self._outputs_job.is_running:
            judge = partial(workspace.evaluate, snapshot, settings, with_gallery=True)
            self._outputs_job.start(judge, partial(self._take, snapshot.recipe), self._give_up)
        if _can_be_exported(view) and self.cost_stale and not self._cost_job.is_running:
            cost = partial(brief_cost, workspace, snapshot, self.cost)
            self._cost_job.start(cost, self._take_cost, self._drop_cost)
        if (
            can_judge
            and self._wants_layers
            and self.layers_stale
            and not self._layers_job.is_running
        ):
            samples = view.dataset or workspace.bound(settings).test_set
            assert samples is not None
            measure = partial(layer_errors, snapshot, samples)
            self._layers_job.start(measure, self._take_layers, self._give_up)

    def _take(self, recipe: Recipe, outputs: Comparison) -> None:
        self.outputs, self.outputs_stale = outputs, False
        if outputs.verdict and outputs.verdict.agreement is not None:
            self.agreement_of[recipe] = outputs.verdict.agreement
        self.changed.emit()

    def _take_cost(self, cost: BriefCost) -> None:
        self.cost, self.cost_stale = cost, False
        self.changed.emit()

    def _drop_cost(self, error: Exception) -> None:
        self._take_cost(BriefCost())
        if not isinstance(error, QuantlensError):
            self._cost_job.scheduler.failed.emit(error)

    def _take_layers(self, layers: tuple[LayerError, ...]) -> None:
        self.layers, self.layers_stale = {layer.tensor: layer for layer in layers}, False
        self.changed.emit()

    def _give_up(self, error: Exception) -> None:
        self._layers_job.cancel()
        self.layers, self.why_not = {}, str(error)
        if self.outputs_stale:
            self.outputs = None
        self.changed.emit()
        if not isinstance(error, QuantlensError):
            self._outputs_job.scheduler.failed.emit(error)  # A bug also gets a banner.


def _can_be_exported(view: View) -> bool:
    return not view.snapshot.pending and not view.snapshot.obstacle


def _why_not(view: View) -> str:
    if view.dataset is None and view.workspace.test_data is None:
        return _NO_DATA
    if view.snapshot.pending:
        return "The result is judged once the ranges have been measured."
    if isinstance(view.snapshot.obstacle, NoRanges):
        return "This mode needs ranges. Choose samples to measure them on, or use dynamic mode."
    return str(view.snapshot.obstacle or "")
