"""One model and its data, and what has been worked out about them so far."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from quantlens.data import Dataset, DataSource, RawData, bind, load_data
from quantlens.effort import Effort
from quantlens.export import Exported, export_model
from quantlens.export.save import check_target
from quantlens.formats import read_model
from quantlens.passes import PASSES, PassRunner
from quantlens.pipeline import Measure, Pipeline
from quantlens.recipe import Recipe, Settings
from quantlens.recipe.feedback import feedback_pairs
from quantlens.report import Snapshot
from quantlens.task import Task


class Workspace:
    """Turns recipes into snapshots and exports. One thread at a time may use it."""

    def __init__(self, model: Path, data: DataSource | None = None) -> None:
        self.path = model
        self.source = read_model(model)
        self._passes = PassRunner(self.source, PASSES)
        self._set_data(data)

    def with_data(self, data: DataSource | None) -> Self:
        other = copy.copy(self)
        other._set_data(data)
        return other

    def _set_data(self, data: DataSource | None) -> None:
        self.data: RawData | None = None if data is None else load_data(data)
        self._by_data_settings: dict[tuple[Any, ...], tuple[Dataset | None, Pipeline, Effort]] = {}

    def _state(self, settings: Settings) -> tuple[Dataset | None, Pipeline, Effort]:
        key = settings.of_group("data")
        if key not in self._by_data_settings:
            dataset = bind(self.data, self.source, settings) if self.data else None
            pipeline, effort = Pipeline(self._passes, dataset), Effort(self._passes, dataset)
            self._by_data_settings[key] = dataset, pipeline, effort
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
            *snapshot.data_warnings,
            *(choice.warnings if choice else ()),
        )
        selection = (
            snapshot.selection if snapshot.recipe == recipe else snapshot.prepared.selection(recipe)
        )
        return replace(snapshot, selection=selection, data_warnings=warnings)

    def export(
        self, snapshot: Snapshot, target: Path, check: bool = True, task: Task | None = None
    ) -> Exported:
        self.check_target(target)
        dataset = self.dataset(snapshot.recipe.settings)
        return export_model(snapshot, dataset, target, check, task or Task())

    def check_target(self, target: Path) -> None:
        check_target(target, [self.path, self.data.path if self.data else None])
