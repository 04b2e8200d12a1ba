"""From a recipe to a snapshot, for one model and one set of samples, reusing what it can."""

from collections import OrderedDict
from dataclasses import replace
from functools import lru_cache, partial
from typing import Literal

from quantlens.data import Samples
from quantlens.errors import JobError
from quantlens.graph import Graph, TensorId
from quantlens.measure import calibrate, measurable
from quantlens.ops.inner import with_inner_tensors
from quantlens.passes import PassRunner, Prepared
from quantlens.passes.equalize_channels import equalizer
from quantlens.plan import Plan, make_plan
from quantlens.plan.refinements import Refinements
from quantlens.recipe import Recipe, Selection
from quantlens.recipe.settings import WEIGHT_MODES
from quantlens.refine import SLOW_METHODS, needs_refining, refine, refining_obstacle
from quantlens.report import Snapshot
from quantlens.runtime import RuntimeFailure, on_first_that_runs
from quantlens.stats import Stats
from quantlens.task import Task

# "needed" measures only what the recipe's plan depends on; "never" makes do with what is known.
Measure = Literal["needed", "always", "never"]

_REFINEMENTS_KEPT = 4


def _depends_on_data(recipe: Recipe) -> bool:
    rounds_weights = not recipe.modes.isdisjoint(WEIGHT_MODES)
    return recipe.needs_ranges or (
        rounds_weights and recipe.turns_on("correct_bias", *SLOW_METHODS)
    )


class Pipeline:
    def __init__(self, passes: PassRunner, samples: Samples | None) -> None:
        self.samples = samples
        self._passes = passes
        self._with_inner_tensors = lru_cache(maxsize=4)(with_inner_tensors)
        self._measurable = lru_cache(maxsize=4)(measurable)
        # Statistics are kept by tensor, so that a pass toggle measures only what it made.
        self._stats: Stats = {}
        self._tried: set[TensorId] = set()  # No sample reaches some.
        self._failure: str | None = None
        self._equalizer = PassRunner(passes.source, [equalizer(lambda: self._stats)])
        self._refined: OrderedDict[Recipe, Refinements] = OrderedDict()

    def is_refined(self, recipe: Recipe) -> bool:
        return not self.samples or not needs_refining(recipe) or recipe in self._refined

    def snapshot(self, recipe: Recipe, task: Task, measure: Measure, refining: bool) -> Snapshot:
        measuring = measure == "always" or (measure == "needed" and _depends_on_data(recipe))
        prepared = self._prepare(recipe, task, measuring)
        graph, selection = prepared.graph, prepared.selection(recipe)
        stats, warnings = self._stats or None, [self._failure]
        if needs_refining(recipe) and stats:
            if obstacle := refining_obstacle(graph, recipe):
                warnings.append(f"The weights of this model cannot be fitted, since {obstacle}.")
                self._refined[recipe] = Refinements()
            elif refining and measuring and recipe not in self._refined:
                self._refine(make_plan(graph, selection, stats), selection, task)
        return Snapshot(
            prepared,
            selection,
            make_plan(graph, selection, stats, self._refined.get(recipe)),
            stats,
            samples=len(self.samples) if self.samples and stats else 0,
            pending=bool(self.samples) and not self._is_measured(graph),
            data_warnings=tuple(filter(None, warnings)),
        )

    def _prepare(self, recipe: Recipe, task: Task, measuring: bool) -> Prepared:
        prepared = self._passes.run(recipe)
        prepared = replace(prepared, graph=self._with_inner_tensors(prepared.graph))
        if measuring:
            self._measure(prepared.graph, recipe, task)
        if self.samples and self._is_measured(prepared.graph):
            prepared = self._equalizer.run(recipe, after=prepared)
            if measuring:
                self._measure(prepared.graph, recipe, task)
        return prepared

    def _is_measured(self, graph: Graph) -> bool:
        return self._measurable(graph) <= self._tried

    def _measure(self, graph: Graph, recipe: Recipe, task: Task) -> None:
        if not self.samples or not (wanted := self._measurable(graph) - self._tried):
            return
        try:
            # A new mapping, since earlier snapshots hold the old one.
            self._stats = {
                **self._stats,
                **calibrate(graph, wanted, self.samples, recipe.settings, task),
            }
        except RuntimeFailure as failure:
            source = self._passes.source.source
            name = source.path if source else "The model"
            message = f"{name} does not run on LiteRT, so the data cannot be measured: {failure}."
            stores_ranges = any(t.stored_range for t in graph.tensors.values() if not t.data)
            if recipe.needs_ranges and not stores_ranges and not recipe.settings.default_range:
                raise JobError(f"{message} mode=dynamic needs no data.") from None
            self._failure = message
        self._tried |= wanted

    def _refine(self, plan: Plan, selection: Selection, task: Task) -> None:
        try:
            self._refined[selection.recipe] = on_first_that_runs(
                partial(refine, plan, selection, self.samples or (), task)
            )
        except RuntimeFailure as failure:
            raise JobError(
                f"Fitting the weights failed: {failure}. Use effort=fast, without the methods "
                "that fit weights."
            ) from None
        while len(self._refined) > _REFINEMENTS_KEPT:
            self._refined.popitem(last=False)
