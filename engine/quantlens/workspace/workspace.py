"""One model and its data, and what has been worked out about them so far."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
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
from quantlens.formats.bundles import bundle_of, split_path
from quantlens.graph import Graph, SourceFile
from quantlens.metrics import Comparison, Runner
from quantlens.metrics.own_metric import Metric, load_metric, metric_files
from quantlens.metrics.ports import MatchedPorts
from quantlens.passes import CLEANING_PASSES, PASSES, PassRunner
from quantlens.recipe import Recipe, Settings
from quantlens.recipe.feedback import feedback_pairs
from quantlens.runtime import RuntimeFailure, on_first_that_runs
from quantlens.workspace.bound import BoundData
from quantlens.workspace.choice import Choice
from quantlens.workspace.export.save import Exported, export_model
from quantlens.workspace.measurements import failure_message
from quantlens.workspace.pipeline import Measure
from quantlens.workspace.snapshot import Snapshot

_ABOUT_LABELS = ("data.class_names=", "data.label_column=")


@dataclass(frozen=True)
class Judging:
    """What a job is given to judge its exports by."""

    test_data: DataSource | None = None  # It is never calibrated on.
    labels: Path | None = None  # Boxes or masks for the test data, or else for the data.
    metric: Metric | None = None

    @classmethod
    def named(
        cls, test_data: DataSource | None, labels: Path | None, metric: Metric | str | None
    ) -> Self:
        """The metric may be given as MODULE:FUNCTION."""
        return cls(test_data, labels, load_metric(metric) if isinstance(metric, str) else metric)


class Workspace:
    """Turns recipes into snapshots and exports.

    Ranges come from the `stats` files, if any; the data then measures only what those lack. One
    thread may do slow work here, while another takes snapshots with measure="never".
    """

    def __init__(
        self,
        model: Path,
        data: DataSource | None = None,
        stats: Sequence[Path] = (),
        judging: Judging | None = None,
    ) -> None:
        self.path = model
        self.source = read_model(model)
        self.bundle = bundle_of(self.source)
        self._passes = PassRunner(self.source, PASSES)
        self._set_judging(judging or Judging())
        self._other_inputs = Writer(tuple(metric_files(self.judging.metric)))
        self._set_data(data, stats)

    def with_data(self, data: DataSource | None, stats: Sequence[Path] = ()) -> Self:
        other = copy.copy(self)
        other._set_data(data, stats)
        return other

    def with_judging(self, data: DataSource | None, judging: Judging) -> Self:
        """The same model and statistics, with other data, test data and labels."""
        other = copy.copy(self)
        other._set_judging(judging)
        other._set_data(data, self.stats)
        return other

    def without_data(self) -> Self:
        """No write may replace that data, even so."""
        return self.also_reading(*self.writer.inputs).with_judging(None, Judging())

    def independent(self) -> Self:
        """The same model and data with nothing measured yet, for slow work on another thread."""
        other = copy.copy(self)
        other._bound_by_settings = {}
        return other

    def with_test_data(self, test_data: DataSource) -> Self:
        """A workspace for judging on other samples. It has measured nothing yet."""
        other = copy.copy(self)
        other.test_data, other._bound_by_settings = load_data(test_data), {}
        return other

    def with_samples(self, settings: Settings, samples: Samples) -> Self:
        """A workspace that calibrates on just these samples, under the same data settings."""
        other = copy.copy(self)
        other._bound_by_settings = {_key(settings): self.bound(settings).calibrated_on(samples)}
        return other

    def also_reading(self, *paths: Path, recipe: Path | None = None) -> Self:
        """The same workspace, for a job that reads these files too. No write may replace them."""
        other, known = copy.copy(self), self._other_inputs
        other._other_inputs = Writer((*known.inputs, *paths), recipe or known.recipe)
        return other

    @property
    def writer(self) -> Writer:
        """Writes this job's results, and never over a file that the job reads."""
        samples = (path for each in (self.data, self.test_data) if each for path in each.files)
        named = (each.given.data_tokenizer for each in list(self._bound_by_settings.values()))
        files = (split_path(each)[0] for each in (self.path, *map(Path, filter(None, named))))
        return self._other_inputs.protecting(*files, *self.stats, *samples)

    def _set_judging(self, judging: Judging) -> None:
        self.judging, unseen = judging, judging.test_data
        self.test_data = None if unseen is None else load_data(unseen, judging.labels)

    def _set_data(self, data: DataSource | None, stats: Sequence[Path]) -> None:
        labels = None if self.test_data else self.judging.labels
        self.data: RawData | None = None if data is None else load_data(data, labels)
        self.stats = tuple(stats)
        self._saved = read_calibrations(stats, self._file) if stats else None
        self._bound_by_settings: dict[tuple[Any, ...], BoundData] = {}

    @property
    def _file(self) -> SourceFile:
        assert self.source.source is not None
        return self.source.source

    def bound(self, settings: Settings) -> BoundData:
        """Raises InputError if the samples do not fit the model."""
        if (key := _key(settings)) not in self._bound_by_settings:
            dataset, test_set = (
                bind(each, self.source, settings) if each else None
                for each in (self.data, self.test_data)
            )
            bound = BoundData(
                self._passes, settings, dataset, test_set, self._saved, self.judging.metric
            )
            self._bound_by_settings.setdefault(key, bound)
        return self._bound_by_settings[key]

    def dataset(self, settings: Settings) -> Dataset | None:
        return self.bound(settings).dataset

    def choice(self, recipe: Recipe) -> Choice | None:
        """What the search chose for a recipe; None if its `effort` still calls for one."""
        if recipe.settings.effort == "fast" or (recipe.settings.effort == "auto" and not self.data):
            return Choice()
        choices = self.bound(recipe.settings).choices
        bare = choices.get(recipe.without_ranges())
        return bare if bare and bare.suits_any_ranges else choices.get(recipe)

    def keep_choice(self, recipe: Recipe, choice: Choice) -> None:
        bound = self.bound(recipe.settings)
        bound.choices = {**bound.choices, recipe: choice}

    def snapshot(
        self,
        recipe: Recipe,
        progress: Progress | None = None,
        measure: Measure = "needed",
        refine: bool = True,
    ) -> Snapshot:
        """It never searches. Until the search has run for a recipe, its last choice stands in.

        With `refine` off, the slow accuracy methods count only if they have been run already.
        """
        recipe.check()
        feedback_pairs(self.source, recipe.settings)
        bound, own = self.bound(recipe.settings), self.choice(recipe)
        choice = own or _stand_in(bound, recipe)
        chosen = choice.applied_to(recipe)
        chosen = replace(chosen, settings=replace(chosen.settings, data_feedback=bound.feedback))
        snapshot = bound.pipeline.snapshot(chosen, progress or Progress(), measure, refine)
        warnings = (
            *(
                warning
                for each in (bound.dataset, bound.test_set)
                if each
                for warning in each.warnings
            ),
            *self._stale_statistics(recipe.settings),
            *snapshot.data_warnings,
            *(own.warnings if own else ()),
        )
        return replace(
            snapshot,
            selection=snapshot.prepared.selection(recipe),
            data_warnings=tuple(dict.fromkeys(warnings)),
            choice=choice,
            is_searched=own is not None,
        )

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
        """Those of all the data and the `stats` files, enough for toggling any one pass."""
        self.writer.check(target)
        parts, measured = [self._saved] if self._saved else [], Measured()
        bound = self.bound(recipe.settings)
        if bound.dataset:
            others = (each.setting for each in PASSES if each not in CLEANING_PASSES)
            toggles = ({key: not recipe.settings.get(key)} for key in others)
            cleaning = ({each.setting: on for each in CLEANING_PASSES} for on in (True, False))
            for toggle in {}, *cleaning, *toggles:
                graph = bound.pipeline.passed(recipe.with_settings(toggle)).graph
                measured = measured.completed(graph, bound.dataset, bound.settings, progress)
                if measured.failure:
                    raise JobError(failure_message(self.source, measured))
            settings = _data_settings(recipe.settings)
            parts.append(replace(measured.calibration, data_settings=settings))
        whole = Calibration.merged(parts)
        write_calibration(whole, self._file, self.writer, target)
        return Measured(whole, screening=measured.screening)

    def evaluate(
        self,
        candidate: Snapshot | Graph,
        settings: Settings,
        progress: Progress,
        with_gallery: bool = False,
    ) -> Comparison:
        """Judge what a snapshot would export, or another form of the model.

        That other form is judged on all the samples, since none had a part in it here. Only a
        snapshot can have a gallery.
        """
        bound, ports = self.bound(settings), None
        if not (samples := bound.test_set or bound.dataset):
            raise InputError("Evaluating needs samples. Give them with --data or --test-data.")
        if isinstance(candidate, Graph):
            graph, ports = candidate, MatchedPorts(self.source, candidate)
            ports.sample(samples[0])  # Models that do not match are refused before any run.
            judge = bound.judge_on(samples, bool(bound.test_set) or None, smooth=False)
        elif candidate.obstacle:
            raise candidate.obstacle
        else:
            assert bound.judge is not None
            graph, judge = candidate.applied(progress), bound.judge
        try:
            with Runner(progress) as runner:
                return on_first_that_runs(
                    lambda kernels: judge.compare(
                        runner, graph, kernels, ports=ports, with_gallery=with_gallery and not ports
                    )
                )
        except RuntimeFailure as failure:
            raise JobError(
                f"The models cannot be compared, since one does not run on LiteRT: {failure}."
            ) from None

    def export(
        self, snapshot: Snapshot, target: Path, check: bool = True, progress: Progress | None = None
    ) -> Exported:
        bound = self.bound(snapshot.recipe.settings)
        return export_model(snapshot, bound, self.writer, target, check, progress or Progress())


def _key(settings: Settings) -> tuple[Any, ...]:
    return settings.of_group("data"), settings.of_group("task")


def _stand_in(bound: BoundData, recipe: Recipe) -> Choice:
    """The latest choice for the same types, so that an edit's diff shows the edit alone."""
    keys = "effort", "min_agreement", "mode", "target", "weight_bits", "strict"
    for earlier, choice in reversed(bound.choices.items()):
        if all(earlier.settings.get(key) == recipe.settings.get(key) for key in keys):
            return choice
    return Choice()


def _data_settings(settings: Settings) -> tuple[str, ...]:
    changed = (each for each in settings.differences(Settings()) if each.group == "data")
    return _affecting_inputs(
        f"{each.key}={each.kind.text(settings.get(each.key))}" for each in changed
    )


def _affecting_inputs(assignments: Iterable[str]) -> tuple[str, ...]:
    return tuple(each for each in assignments if not each.startswith(_ABOUT_LABELS))
