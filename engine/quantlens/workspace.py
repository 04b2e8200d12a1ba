"""One model and its data, and what has been worked out about them so far."""

import copy
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, Self

from quantlens.data import Dataset, DataSource, RawData, bind, load_data
from quantlens.errors import JobError
from quantlens.export import Exported, export_model
from quantlens.export.save import check_target
from quantlens.formats import read_model
from quantlens.graph import Graph, TensorId
from quantlens.measure import calibrate, measurable
from quantlens.ops.inner import with_inner_tensors
from quantlens.passes import PASSES, PassRunner
from quantlens.plan import make_plan
from quantlens.recipe import Recipe, Settings
from quantlens.recipe.feedback import feedback_pairs
from quantlens.report import Snapshot
from quantlens.runtime import RuntimeFailure
from quantlens.stats import TensorStats
from quantlens.task import Task

# "needed" measures only if the recipe has an integer mode; "never" makes do with what is known.
Measure = Literal["needed", "always", "never"]


@dataclass
class _Measurements:
    """Kept by tensor, so that a pass toggle measures only what it made."""

    dataset: Dataset
    stats: dict[TensorId, TensorStats] = field(default_factory=dict)
    tried: set[TensorId] = field(default_factory=set)  # Some are never reached.
    failure: str | None = None


class Workspace:
    """Turns recipes into snapshots and exports. One thread at a time may use it."""

    def __init__(self, model: Path, data: DataSource | None = None) -> None:
        self.path = model
        self.source = read_model(model)
        self.data: RawData | None = None if data is None else load_data(data)
        self._passes = PassRunner(self.source, PASSES)
        self._with_inner_tensors = lru_cache(maxsize=4)(with_inner_tensors)
        self._measurements: dict[tuple[Any, ...], _Measurements] = {}

    def with_data(self, data: DataSource | None) -> Self:
        other = copy.copy(self)
        other.data = None if data is None else load_data(data)
        other._measurements = {}
        return other

    def dataset(self, settings: Settings) -> Dataset | None:
        measurements = self._measurements_for(settings)
        return measurements.dataset if measurements else None

    def snapshot(
        self, recipe: Recipe, task: Task | None = None, measure: Measure = "needed"
    ) -> Snapshot:
        recipe.check()
        feedback_pairs(self.source, recipe.settings)
        prepared = self._passes.run(recipe)
        prepared = replace(prepared, graph=self._with_inner_tensors(prepared.graph))
        graph, selection = prepared.graph, prepared.selection(recipe)
        known = self._measurements_for(recipe.settings)
        if known is None:
            return Snapshot(prepared, selection, make_plan(graph, selection, None), None, 0, False)

        if measure == "always" or (measure == "needed" and recipe.needs_ranges):
            self._measure(graph, known, recipe, task or Task())
        stats = known.stats or None
        return Snapshot(
            prepared,
            selection,
            make_plan(graph, selection, stats),
            stats,
            samples=len(known.dataset) if stats else 0,
            pending=not measurable(graph) <= known.tried,
            data_warnings=(*known.dataset.warnings, *filter(None, [known.failure])),
        )

    def export(
        self, snapshot: Snapshot, target: Path, check: bool = True, task: Task | None = None
    ) -> Exported:
        self.check_target(target)
        dataset = self.dataset(snapshot.recipe.settings)
        return export_model(snapshot, dataset, target, check, task or Task())

    def check_target(self, target: Path) -> None:
        check_target(target, [self.path, self.data.path if self.data else None])

    def _measurements_for(self, settings: Settings) -> _Measurements | None:
        if self.data is None:
            return None
        key = settings.of_group("data")
        if key not in self._measurements:
            self._measurements[key] = _Measurements(bind(self.data, self.source, settings))
        return self._measurements[key]

    def _measure(self, graph: Graph, known: _Measurements, recipe: Recipe, task: Task) -> None:
        wanted = measurable(graph) - known.tried
        if not wanted:
            return
        try:
            # A new mapping, since earlier snapshots hold the old one.
            known.stats = known.stats | calibrate(
                graph, wanted, known.dataset, recipe.settings, task
            )
        except RuntimeFailure as failure:
            message = (
                f"{self.path} does not run on LiteRT, so the data cannot be measured: {failure}."
            )
            stores_ranges = any(t.stored_range for t in graph.tensors.values() if not t.data)
            if recipe.needs_ranges and not stores_ranges and not recipe.settings.default_range:
                raise JobError(f"{message} mode=dynamic needs no data.") from None
            known.failure = message
        known.tried |= wanted
