"""The error on LiteRT, measured again after each edit. The old figures stay, marked as stale."""

from functools import partial

from PySide6.QtCore import QObject, Signal

from quantlens._util.errors import QuantlensError
from quantlens.explain import layer_errors
from quantlens.metrics import Comparison
from quantlens.metrics.layers.errors import LayerError
from quantlens.recipe import Recipe
from quantlens_gui.state.analysis import Analysis
from quantlens_gui.state.jobs import Job, Queue, Scheduler
from quantlens_gui.state.view import View

MEASURING_ERROR = "Measuring the error"


class Evaluation(QObject):
    changed = Signal()

    def __init__(self, analysis: Analysis, scheduler: Scheduler) -> None:
        super().__init__(analysis)
        self._analysis = analysis
        self._outputs_job = Job(scheduler, MEASURING_ERROR, Queue.ANALYSIS)
        self._layers_job = Job(scheduler, "Measuring each layer", Queue.ANALYSIS)
        self._wants_layers: set[object] = set()
        self._forget()
        analysis.started.connect(self._start)
        analysis.settled.connect(self._measure)
        analysis.stopped.connect(self._stop)
        analysis.reset.connect(self._forget)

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
        self.sqnr_of: dict[Recipe, float] = {}  # Of every step that was measured.
        self.why_not = ""
        self._stop()

    def _stop(self) -> None:
        self._outputs_job.cancel()
        self._layers_job.cancel()
        self.outputs_stale = self.layers_stale = True
        self.changed.emit()

    def _start(self, view: View) -> None:
        self.why_not = _why_not(view)
        if self.why_not:
            self.outputs, self.layers = None, {}
        self.changed.emit()

    def _measure(self) -> None:
        if self._analysis.subject is None or self.why_not:
            return
        view = self._analysis.subject.view
        assert view.dataset is not None
        if self.outputs_stale and not self._outputs_job.is_running:
            work = partial(view.workspace.evaluate, view.snapshot, view.snapshot.recipe.settings)
            self._outputs_job.start(work, partial(self._take, view.snapshot.recipe), self._give_up)
        if self._wants_layers and self.layers_stale and not self._layers_job.is_running:
            measure = partial(layer_errors, view.snapshot, view.dataset)
            self._layers_job.start(measure, self._take_layers, self._give_up)

    def _take(self, recipe: Recipe, outputs: Comparison) -> None:
        self.outputs, self.outputs_stale = outputs, False
        if outputs.sqnr is not None:
            self.sqnr_of[recipe] = outputs.sqnr
        self.changed.emit()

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


def _why_not(view: View) -> str:
    if view.dataset is None:
        return "Choose data to measure the error."
    if view.snapshot.pending:
        return "The error is measured once the ranges are."
    return str(view.snapshot.obstacle or "")
