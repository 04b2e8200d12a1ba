"""One model and its data, and what has been worked out about them so far."""

import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from quantlens import text
from quantlens.data import Dataset, DataSource, RawData, bind, load_data
from quantlens.effort import Effort
from quantlens.errors import JobError
from quantlens.export import Exported, export_model
from quantlens.files import Writer
from quantlens.formats import read_model
from quantlens.graph import SourceFile
from quantlens.measure import Measured
from quantlens.passes import PASSES, PassRunner
from quantlens.pipeline import Measure, Pipeline
from quantlens.recipe import Recipe, Settings
from quantlens.recipe.feedback import feedback_pairs
from quantlens.report import Snapshot
from quantlens.stats.file import Calibration, read_calibrations, write_calibration
from quantlens.task import Task

_ABOUT_LABELS = ("data.class_names=", "data.label_column=")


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
        self._by_data_settings: dict[tuple[Any, ...], tuple[Dataset | None, Pipeline, Effort]] = {}

    @property
    def _file(self) -> SourceFile:
        assert self.source.source is not None
        return self.source.source

    def _state(self, settings: Settings) -> tuple[Dataset | None, Pipeline, Effort]:
        key = settings.of_group("data")
        if key not in self._by_data_settings:
            dataset = bind(self.data, self.source, settings) if self.data else None
            pipeline = Pipeline(self._passes, dataset, self._saved)
            state = dataset, pipeline, Effort(self._passes, dataset)
            self._by_data_settings.setdefault(key, state)
        return self._by_data_settings[key]

    def dataset(self, settings: Settings) -> Dataset | None:
        return self._state(settings)[0]

    def is_refined(self, recipe: Recipe) -> bool:
        """False while `snapshot` still has slow accuracy methods to run for this recipe."""
        _, pipeline, effort = self._state(recipe.settings)
        choice = effort.known_choice(recipe)
        return choice is not None and pipeline.is_refined(choice.applied_to(recipe))

    def chosen_methods(self, recipe: Recipe) -> Mapping[str, Any]:
        """The settings that effort=best turned on for this recipe, once that is known."""
        choice = self._state(recipe.settings)[2].known_choice(recipe)
        return choice.settings if choice else {}

    def snapshot(
        self,
        recipe: Recipe,
        task: Task | None = None,
        measure: Measure = "needed",
        refine: bool = True,
    ) -> Snapshot:
        """With `refine` off, the slow accuracy methods count only if they have been run already."""
        recipe.check()
        feedback_pairs(self.source, recipe.settings)
        task = task or Task()
        dataset, pipeline, effort = self._state(recipe.settings)
        searching = refine and measure != "never"
        choice = effort.choose(recipe, task) if searching else effort.known_choice(recipe)
        snapshot = pipeline.snapshot(
            choice.applied_to(recipe) if choice else recipe, task, measure, refine
        )
        warnings = (
            *(dataset.warnings if dataset else ()),
            *self._stale_statistics(recipe.settings),
            *snapshot.data_warnings,
            *(choice.warnings if choice else ()),
        )
        selection = (
            snapshot.selection if snapshot.recipe == recipe else snapshot.prepared.selection(recipe)
        )
        return replace(snapshot, selection=selection, data_warnings=warnings)

    def _stale_statistics(self, settings: Settings) -> Iterator[str]:
        given = _data_settings(settings)
        if (
            self._saved
            and (given or self.data)
            and {*given} != {*_affecting_inputs(self._saved.data_settings)}
        ):
            then = text.listing(self._saved.data_settings) or "the default data settings"
            yield f"The statistics were measured with {then}, which other settings do not change."

    def save_statistics(self, recipe: Recipe, target: Path, task: Task) -> Measured:
        """Those of the data and the `stats` files together, enough for toggling any one pass."""
        self.writer.check(target)
        parts, measured = [self._saved] if self._saved else [], Measured()
        if dataset := self.dataset(recipe.settings):
            pipeline = Pipeline(self._passes, dataset)
            toggles = ({each.setting: not recipe.settings.get(each.setting)} for each in PASSES)
            for toggle in {}, *toggles:
                graph = pipeline.passed(recipe.with_settings(toggle)).graph
                measured = measured.completed(graph, dataset, recipe.settings, task)
                if measured.failure:
                    raise JobError(pipeline.failure(measured))
            settings = _data_settings(recipe.settings)
            parts.append(replace(measured.calibration, data_settings=settings))
        whole = Calibration.merged(parts)
        write_calibration(whole, self._file, self.writer, target)
        return Measured(whole, screening=measured.screening)

    def export(
        self, snapshot: Snapshot, target: Path, check: bool = True, task: Task | None = None
    ) -> Exported:
        dataset = self.dataset(snapshot.recipe.settings)
        return export_model(snapshot, dataset, self.writer, target, check, task or Task())


def _data_settings(settings: Settings) -> tuple[str, ...]:
    changed = (each for each in settings.differences(Settings()) if each.group == "data")
    return _affecting_inputs(
        f"{each.key}={each.kind.text(settings.get(each.key))}" for each in changed
    )


def _affecting_inputs(assignments: Iterable[str]) -> tuple[str, ...]:
    return tuple(each for each in assignments if not each.startswith(_ABOUT_LABELS))
