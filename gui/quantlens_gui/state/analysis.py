"""What is found out after each plan, in the background: errors, findings and fixes."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, NamedTuple, TypeVar

from PySide6.QtCore import QObject, QTimer, Signal

from quantlens.advice import Advisor, Flag, SkippedGroup, affected, flags_of, skipped_groups
from quantlens.errors import QuantlensError
from quantlens.evaluate import Evaluator, LayerError, OutputErrors, layer_errors
from quantlens.recipe import Recipe
from quantlens.report import Snapshot
from quantlens.task import Task
from quantlens.workspace import Workspace
from quantlens_gui.state.census import touched_tensors
from quantlens_gui.state.jobs import Jobs
from quantlens_gui.state.view import View

T = TypeVar("T")

_FINDINGS, OUTPUTS, _LAYERS = "Looking for flaws", "Measuring the error", "Measuring each layer"
_ADVICE, _COUNTS = "Planning fixes", "Counting"
_PAUSE_MS = 300  # Before the runtime starts, so that a run of quick edits starts it once.


class Findings(NamedTuple):
    snapshot: Snapshot | None
    groups: list[SkippedGroup]
    flags: dict[str, tuple[Flag, ...]]


class Analysis(QObject):
    evaluated = Signal()
    found = Signal()
    counted = Signal()
    advised = Signal()
    failed = Signal(object)

    def __init__(self, parent: QObject, jobs: Jobs) -> None:
        super().__init__(parent)
        self._slow, self._judging = jobs.slow, jobs.judging
        self._subject: tuple[Workspace, View] | None = None
        self._advice_jobs: set[str] = set()
        self._wants_layers: set[object] = set()
        self._pause = QTimer(self, singleShot=True, interval=_PAUSE_MS)
        self._pause.timeout.connect(self.evaluate)
        self.forget()

    @property
    def about_to_evaluate(self) -> bool:
        return self._pause.isActive()

    def forget(self) -> None:
        self.findings = Findings(None, [], {})
        self.affected: dict[str, int] = {}  # By setting.
        self.outputs: OutputErrors | None = None
        self.layers: dict[str, LayerError] = {}  # By the id of a layer's output.
        self.sqnr_of: dict[Recipe, float] = {}  # Of every step that was measured.
        self.why_no_error = ""
        self._evaluator = Evaluator()
        self.stop()

    def start(self, workspace: Workspace, view: View) -> None:
        snapshot = view.snapshot
        if self._subject is None or self._subject[1].snapshot is not snapshot:
            self.stop()
            self._subject = workspace, view
            self._judging.submit(
                _FINDINGS, partial(_findings, self.findings, snapshot), self._take_findings
            )
            self.why_no_error = _why_no_error(view)
            if self.why_no_error:
                self.outputs, self.layers = None, {}
            self._pause.start()
            self.evaluated.emit()

    def stop(self) -> None:
        """What was measured stays, marked as stale."""
        self._subject = None
        self._advice: dict[tuple[str, Hashable], Any] = {}
        self.outputs_stale = self.layers_stale = self.affected_stale = True
        self._pause.stop()
        self._judging.cancel_all()
        self._slow.cancel(*self._advice_jobs)
        self._advice_jobs.clear()
        self.evaluated.emit()
        self.counted.emit()

    def give_way(self) -> None:
        """After a Cancel: fixes may be asked for again, and the error waits for the next plan."""
        self._advice = {key: answer for key, answer in self._advice.items() if answer is not None}
        self.evaluated.emit()

    def want_layers(self, asker: object, wanted: bool) -> None:
        """They cost three runs a sample, so they are measured only while a panel shows them."""
        (self._wants_layers.add if wanted else self._wants_layers.discard)(asker)
        if wanted:
            self.evaluate()

    def flags(self, snapshot: Snapshot, id: str) -> tuple[Flag, ...]:
        """Found afresh, but only where the last search found any, so that they are never stale."""
        known = id in self.findings.flags and id in snapshot.plan.tensors
        return flags_of(snapshot, id) if known else ()

    def evaluate(self) -> None:
        if self._subject and self.affected_stale and not self._judging.has(_COUNTS):
            counted = self._subject[1].snapshot
            self._judging.submit(_COUNTS, lambda _: affected(counted), self._take_counts)
        if self._subject and not self.why_no_error:
            snapshot, dataset = self._subject[1].snapshot, self._subject[1].dataset
            assert dataset is not None
            if self.outputs_stale and not self._judging.has(OUTPUTS):
                work = partial(self._evaluator.outputs, snapshot, dataset)
                self._judging.submit(OUTPUTS, work, partial(self._take, snapshot), self._give_up)
            if self._wants_layers and self.layers_stale and not self._judging.has(_LAYERS):
                measure = partial(layer_errors, snapshot, dataset)
                self._judging.submit(_LAYERS, measure, self._take_layers, self._give_up)
        self.evaluated.emit()

    def advice(self, lane: str, subject: Hashable, ask: Callable[[Advisor], T]) -> T | None:
        """None until `advised` says that it is known. A question replaces its lane's last one."""
        key, name = (lane, subject), f"{_ADVICE} for {lane}"
        if self._subject is None:
            return None
        if key not in self._advice:
            workspace, view = self._subject
            self._slow.cancel(name)
            self._advice = {
                each: answer
                for each, answer in self._advice.items()
                if answer is not None or each[0] != lane
            } | {key: None}
            self._advice_jobs.add(name)
            self._slow.submit(
                name,
                lambda task: ask(Advisor(workspace, view.snapshot, task)),
                partial(self._take_advice, key),
            )
        answer: T | None = self._advice[key]
        return answer

    def _take_advice(self, key: tuple[str, Hashable], answer: object) -> None:
        self._advice[key] = answer
        self.advised.emit()

    def _take_counts(self, counts: dict[str, int]) -> None:
        self.affected, self.affected_stale = counts, False
        self.counted.emit()

    def _take_findings(self, findings: Findings) -> None:
        self.findings = findings
        self.found.emit()

    def _take(self, snapshot: Snapshot, outputs: OutputErrors) -> None:
        self.outputs, self.outputs_stale = outputs, False
        if outputs.sqnr is not None:
            self.sqnr_of[snapshot.recipe] = outputs.sqnr
        self.evaluated.emit()

    def _take_layers(self, layers: tuple[LayerError, ...]) -> None:
        self.layers, self.layers_stale = {layer.tensor: layer for layer in layers}, False
        self.evaluated.emit()

    def _give_up(self, error: Exception) -> None:
        self._judging.cancel(_LAYERS)
        self.layers, self.why_no_error = {}, str(error)
        if self.outputs_stale:
            self.outputs = None
        self.evaluated.emit()
        if not isinstance(error, QuantlensError):
            self.failed.emit(error)


def _findings(earlier: Findings, snapshot: Snapshot, task: Task) -> Findings:
    flags = dict(earlier.flags)
    for id in touched_tensors(earlier.snapshot, snapshot):
        task.raise_if_cancelled()
        if id in snapshot.plan.tensors and (found := flags_of(snapshot, id)):
            flags[id] = found
        else:
            flags.pop(id, None)
    return Findings(snapshot, skipped_groups(snapshot), flags)


def _why_no_error(view: View) -> str:
    if view.dataset is None:
        return "Choose data to measure the error."
    if view.snapshot.pending:
        return "The error is measured once the ranges are."
    return str(view.snapshot.obstacle or "")
