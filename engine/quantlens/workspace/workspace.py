"""One model and its data, and what has been worked out about them so far."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from quantlens._util import text
from quantlens._util.errors import InputError, JobError
from quantlens._util.files import Writer
from quantlens._util.progress import Progress
from quantlens.calibrate.measured import Measured
from quantlens.calibrate.stats.file import Calibration, read_calibrations, write_calibration
from quantlens.data import Dataset, DataSource, RawData, Samples, bind, load_data
from quantlens.formats import read_model
from quantlens.graph import Graph, SourceFile
from quantlens.metrics import Comparison, Judge, Runner
from quantlens.metrics.ports import MatchedPorts
from quantlens.passes import PASSES, PassRunner
from quantlens.recipe import Recipe, Settings
from quantlens.recipe.feedback import feedback_pairs
from quantlens.runtime import RuntimeFailure, on_first_that_runs
from quantlens.workspace.export.save import Exported, export_model
from quantlens.workspace.pipeline import Measure, Pipeline
from quantlens.workspace.snapshot import Choice, Snapshot

_ABOUT_LABELS = ("data.class_names=", "data.label_column=")


@dataclass
class _Bound:
    """The data under one set of data settings, and all that has been learnt from it."""

    dataset: Dataset | None
    pipeline: Pipeline
    choices: dict[Recipe, Choice] = field(default_factory=dict)
    judge: Judge | None = None


class Workspace:
    """Turns recipes into snapshots and exports.

    Ranges come from the `stats` files, if any; the data then measures only what those lack. One
    thread may do slow work here, while another takes snapshots with measure="never".
    """

    def __init__(
        self, model: Path, data: DataSource | None = None, stats: Sequence[Path] = ()
    ) -> None:
        self.path = model
        self.source = read_model(model)
        self._passes = PassRunner(self.source, PASSES)
        self._other_inputs = Writer(())
        self._set_data(data, stats)

    def with_data(self, data: DataSource | None, stats: Sequence[Path] = ()) -> Self:
        other = copy.copy(self)
        other._set_data(data, stats)
        return other

    def with_samples(self, settings: Settings, samples: Samples) -> Self:
        """A workspace that calibrates on just these samples, under the same data settings."""
        other, pipeline = copy.copy(self), Pipeline(self._passes, samples, self._saved)
        other._by_data_settings = {
            settings.of_group("data"): _Bound(self.dataset(settings), pipeline)
        }
        return other

    def also_reading(self, *paths: Path, recipe: Path | None = None) -> Self:
        """The same workspace, for a job that reads these files too. No write may replace them."""
        other, known = copy.copy(self), self._other_inputs
        other._other_inputs = Writer((*known.inputs, *paths), recipe or known.recipe)
        return other

    @property
    def writer(self) -> Writer:
        """Writes this job's results, and never over a file that the job reads."""
        samples = self.data.files if self.data else ()
        return self._other_inputs.protecting(self.path, *self.stats, *samples)

    def _set_data(self, data: DataSource | None, stats: Sequence[Path]) -> None:
        self.data: RawData | None = None if data is None else load_data(data)
        self.stats = tuple(stats)
        self._saved = read_calibrations(stats, self._file) if stats else None
        self._by_data_settings: dict[tuple[Any, ...], _Bound] = {}

    @property
    def _file(self) -> SourceFile:
        assert self.source.source is not None
        return self.source.source

    def _bound(self, settings: Settings) -> _Bound:
        key = settings.of_group("data")
        if key not in self._by_data_settings:
            dataset = bind(self.data, self.source, settings) if self.data else None
            bound = _Bound(dataset, Pipeline(self._passes, dataset, self._saved))
            self._by_data_settings.setdefault(key, bound)
        return self._by_data_settings[key]

    def dataset(self, settings: Settings) -> Dataset | None:
        return self._bound(settings).dataset

    def samples(self, settings: Settings) -> Samples:
        """Those that are calibrated on: the data, less any that measuring has shown to give NaN."""
        return self._bound(settings).pipeline.samples or ()

    def choice(self, recipe: Recipe) -> Choice | None:
        """What the search chose for a recipe; None if its `effort` still calls for one."""
        if recipe.settings.effort == "fast":
            return Choice()
        return self._bound(recipe.settings).choices.get(recipe)

    def keep_choice(self, recipe: Recipe, choice: Choice) -> None:
        self._bound(recipe.settings).choices[recipe] = choice

    def is_refined(self, recipe: Recipe) -> bool:
        """False while the search, or a slow accuracy method, has still to run for this recipe."""
        choice, pipeline = self.choice(recipe), self._bound(recipe.settings).pipeline
        return choice is not None and pipeline.is_refined(choice.applied_to(recipe))

    def snapshot(
        self,
        recipe: Recipe,
        progress: Progress | None = None,
        measure: Measure = "needed",
        refine: bool = True,
    ) -> Snapshot:
        """It never searches, but uses what a search has chosen for this recipe.

        With `refine` off, the slow accuracy methods count only if they have been run already.
        """
        recipe.check()
        feedback_pairs(self.source, recipe.settings)
        bound, choice = self._bound(recipe.settings), self.choice(recipe) or Choice()
        snapshot = bound.pipeline.snapshot(
            choice.applied_to(recipe), progress or Progress(), measure, refine
        )
        warnings = (
            *(bound.dataset.warnings if bound.dataset else ()),
            *self._stale_statistics(recipe.settings),
            *snapshot.data_warnings,
            *choice.warnings,
        )
        selection = (
            snapshot.selection if snapshot.recipe == recipe else snapshot.prepared.selection(recipe)
        )
        return replace(snapshot, selection=selection, data_warnings=warnings, choice=choice)

    def _stale_statistics(self, settings: Settings) -> Iterator[str]:
        given = _data_settings(settings)
        if (
            self._saved
            and (given or self.data)
            and {*given} != {*_affecting_inputs(self._saved.data_settings)}
        ):
            then = text.listing(self._saved.data_settings) or "the default data settings"
            yield f"The statistics were measured with {then}, which other settings do not change."

    def save_statistics(self, recipe: Recipe, target: Path, progress: Progress) -> Measured:
        """Those of the data and the `stats` files together, enough for toggling any one pass."""
        self.writer.check(target)
        parts, measured = [self._saved] if self._saved else [], Measured()
        if dataset := self.dataset(recipe.settings):
            pipeline = Pipeline(self._passes, dataset)
            toggles = ({each.setting: not recipe.settings.get(each.setting)} for each in PASSES)
            for toggle in {}, *toggles:
                graph = pipeline.passed(recipe.with_settings(toggle)).graph
                measured = measured.completed(graph, dataset, recipe.settings, progress)
                if measured.failure:
                    raise JobError(pipeline.failure(measured))
            settings = _data_settings(recipe.settings)
            parts.append(replace(measured.calibration, data_settings=settings))
        whole = Calibration.merged(parts)
        write_calibration(whole, self._file, self.writer, target)
        return Measured(whole, screening=measured.screening)

    def evaluate(
        self, candidate: Snapshot | Graph, settings: Settings, progress: Progress
    ) -> Comparison:
        """Judge what a snapshot would export, or another form of the model, on the data."""
        bound, ports = self._bound(settings), None
        if not (samples := self.samples(settings)):
            raise InputError("Evaluating needs samples. Give them with --data, or as data.")
        if isinstance(candidate, Graph):
            graph, ports = candidate, MatchedPorts(self.source, candidate)
            ports.sample(samples[0])  # Models that do not match are refused before any run.
        elif candidate.obstacle:
            raise candidate.obstacle
        else:
            graph = candidate.applied(progress)
        if bound.judge is None or len(bound.judge.samples) != len(samples):
            bound.judge = Judge(self.source, samples, settings)
        judge = bound.judge
        try:
            with Runner(progress) as runner:
                return on_first_that_runs(
                    lambda kernels: judge.compare(runner, graph, kernels, ports=ports)
                )
        except RuntimeFailure as failure:
            raise JobError(
                f"The models cannot be compared, since one does not run on LiteRT: {failure}."
            ) from None

    def export(
        self, snapshot: Snapshot, target: Path, check: bool = True, progress: Progress | None = None
    ) -> Exported:
        samples = self.samples(snapshot.recipe.settings)
        return export_model(snapshot, samples, self.writer, target, check, progress or Progress())


def _data_settings(settings: Settings) -> tuple[str, ...]:
    changed = (each for each in settings.differences(Settings()) if each.group == "data")
    return _affecting_inputs(
        f"{each.key}={each.kind.text(settings.get(each.key))}" for each in changed
    )


def _affecting_inputs(assignments: Iterable[str]) -> tuple[str, ...]:
    return tuple(each for each in assignments if not each.startswith(_ABOUT_LABELS))
