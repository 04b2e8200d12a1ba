"""A model's data under one set of data and task settings, and all that is learnt from it."""

from dataclasses import replace
from functools import cached_property, partial

from quantlens.calibrate.stats.file import Calibration
from quantlens.data import Dataset, Samples
from quantlens.data.hold_out import Split, hold_out
from quantlens.metrics import Comparison, Criteria, Judge
from quantlens.metrics.own_metric import Metric
from quantlens.metrics.tasks import find_state
from quantlens.passes import PassRunner
from quantlens.recipe import Recipe, Settings
from quantlens.recipe.edits import selector
from quantlens.recipe.feedback import is_stream
from quantlens.workspace.choice import Choice
from quantlens.workspace.measurements import Measurements
from quantlens.workspace.pipeline import Pipeline


class BoundData:
    def __init__(
        self,
        passes: PassRunner,
        settings: Settings,
        dataset: Dataset | None,
        test_set: Dataset | None,
        saved: Calibration | None,
        metric: Metric | None,
        calibration: Samples | None = None,
    ) -> None:
        """`calibration` has the only samples to calibrate on, if the caller has chosen them."""
        self._passes, self.given, self._saved, self._metric = passes, settings, saved, metric
        self.dataset, self.test_set, self._calibration = dataset, test_set, calibration
        get_samples = (lambda: self.split.calibration) if dataset else None
        self.measurements = Measurements(passes.source, get_samples, saved)
        self.pipeline = Pipeline(passes, self.measurements)
        self.choices: dict[Recipe, Choice] = {}  # The latest comes last.

    def calibrated_on(self, samples: Samples) -> "BoundData":
        return BoundData(
            self._passes, self.given, self.dataset, None, self._saved, self._metric, samples
        )

    @cached_property
    def feedback(self) -> tuple[tuple[str, str], ...]:
        """State that the model hands out is fed back, if the samples start it from zeros."""
        source, samples = self._passes.source, self.dataset or self.test_set
        is_open = not self.given.data_feedback and self.given.data_stream is not False
        if is_open and samples and len(source.entries) == 1 and (state := find_state(source)):
            first = dict(zip(source.subgraphs[0].inputs, samples[0].inputs, strict=True))
            if not samples[0].passage and not any(first[id].any() for id in state):
                return tuple((selector(a, source), selector(b, source)) for a, b in state.items())
        return self.given.data_feedback

    @property
    def settings(self) -> Settings:
        """Those that say how samples are run and judged."""
        return replace(self.given, data_feedback=self.feedback)

    @property
    def is_stream(self) -> bool:
        return is_stream(self._passes.source, self.settings)

    @cached_property
    def split(self) -> Split:
        """With test data or saved statistics, nothing needs to be held back."""
        if self._calibration is not None or self.test_set or self._saved:
            return Split(self._calibration or self.dataset or (), ())
        return hold_out(self.dataset or (), float(self.given.hold_out), self.is_stream)

    @cached_property
    def judge(self) -> Judge | None:
        """On the test data, or else on what is held out, or else on the calibration samples."""
        unseen = self.test_set or self.split.held_out
        samples = unseen or self.measurements.samples
        return self.judge_on(samples, bool(unseen), smooth=False) if samples else None

    def label_warnings(self, found: Comparison) -> list[str]:
        """Why there is no top-1, where the float model belies the presumed order of the classes."""
        labelled = self.test_set or self.dataset
        warning = labelled.presumed_labels_warning if labelled and not found.top1 else None
        return [warning] if warning else []

    def judge_on(self, samples: Samples, are_held_out: bool | None, smooth: bool = True) -> Judge:
        measurements = self.measurements
        if not measurements.has_samples:  # With statistics alone, the test data shows the task.
            measurements = Measurements(self._passes.source, lambda: samples)
        labelled = self.test_set if samples is self.test_set else self.dataset
        presumed = bool(labelled and labelled.labels_are_presumed)
        tasks = partial(measurements.tasks, self.settings)
        names = labelled.class_names if labelled else {}
        criteria = Criteria(tasks, are_held_out, self._metric, presumed, smooth, names)
        return Judge(self._passes.source, samples, self.settings, criteria)
