"""From a recipe to a snapshot, for one model and one set of samples, reusing what it can."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache, partial
from typing import Literal

from quantlens._util import text
from quantlens._util.errors import JobError
from quantlens._util.progress import Progress
from quantlens.calibrate.measured import Measured
from quantlens.calibrate.stats.file import Calibration
from quantlens.data import Samples
from quantlens.graph import Graph
from quantlens.methods import METHODS, Method, Needs, methods_in
from quantlens.methods.layerwise import layerwise_obstacle, refine
from quantlens.ops.inner import with_inner_tensors
from quantlens.passes import PassRunner, Prepared
from quantlens.plan import Plan, Planner
from quantlens.plan.refinements import UNREFINED, Refinements
from quantlens.reasons.operators import NOT_FINITE
from quantlens.recipe import SETTINGS, Recipe, Selection
from quantlens.runtime import RuntimeFailure, on_first_that_runs
from quantlens.workspace.snapshot import Snapshot

# "needed" measures only what the recipe's plan depends on; "never" makes do with what is known.
Measure = Literal["needed", "always", "never"]

_REFINEMENTS_KEPT = 4


def _depends_on_data(recipe: Recipe) -> bool:
    modes = {mode for each in methods_in(recipe) for mode in SETTINGS[each.setting].modes}
    return recipe.needs_ranges or not recipe.modes.isdisjoint(modes)


def _slow_methods(recipe: Recipe) -> list[Method]:
    return [each for each in methods_in(recipe) if each.visitor]


class Pipeline:
    """What it learns is swapped in whole, so a second thread may plan with measure="never"."""

    def __init__(
        self, passes: PassRunner, samples: Samples | None, saved: Calibration | None = None
    ) -> None:
        self._all_samples = samples
        self._measured = Measured(saved) if saved else Measured()
        self._passes, self._planner = passes, Planner(METHODS)
        self._with_inner_tensors = lru_cache(maxsize=4)(with_inner_tensors)
        rewrites = (each.rewrite(lambda: self._measured.calibration.stats) for each in METHODS)
        self._method_passes = PassRunner(passes.source, list(filter(None, rewrites)))
        self._refined: dict[Recipe, Refinements] = {}

    @property
    def samples(self) -> Samples | None:
        """Without those that have turned out to give NaN."""
        return self._all_samples and self._measured.usable(self._all_samples)

    def is_refined(self, recipe: Recipe) -> bool:
        return not self.samples or not _slow_methods(recipe) or recipe in self._refined

    def snapshot(
        self, recipe: Recipe, progress: Progress, measure: Measure, refining: bool
    ) -> Snapshot:
        measuring = measure == "always" or (measure == "needed" and _depends_on_data(recipe))
        prepared = self.passed(recipe)
        measured = self._measure(prepared.graph, recipe, progress) if measuring else self._measured
        if self.samples and not measured.lacking(prepared.graph):
            prepared = self._method_passes.run(recipe, after=prepared)
            measured = self._measure(prepared.graph, recipe, progress) if measuring else measured
        graph, selection = prepared.graph, prepared.selection(recipe)
        stats, warnings = measured.calibration.stats or None, []
        if _slow_methods(recipe) and stats and self.samples:
            if obstacle := layerwise_obstacle(graph, recipe.settings):
                warnings.append(f"The weights of this model cannot be fitted, since {obstacle}.")
                self._keep(recipe, UNREFINED)
            elif refining and measuring and recipe not in self._refined:
                self._refine(self._planner.plan(graph, selection, stats), selection, progress)
        plan = self._planner.plan(graph, selection, stats, self._refined.get(recipe))
        return Snapshot(
            prepared,
            selection,
            plan,
            stats,
            samples=measured.calibration.samples if stats else 0,
            pending=bool(self.samples and measured.lacking(graph)),
            data_warnings=(*self._warnings(measured, plan, recipe), *warnings),
        )

    def passed(self, recipe: Recipe) -> Prepared:
        """After the passes that need no data."""
        prepared = self._passes.run(recipe)
        return replace(prepared, graph=self._with_inner_tensors(prepared.graph))

    def _measure(self, graph: Graph, recipe: Recipe, progress: Progress) -> Measured:
        if self._all_samples:
            measured = self._measured.completed(graph, self._all_samples, recipe.settings, progress)
            if measured.failure is not self._measured.failure and _has_no_other_ranges(
                graph, recipe
            ):
                raise JobError(f"{self.failure(measured)} mode=dynamic needs no data.")
            self._measured = measured
        return self._measured

    def failure(self, measured: Measured) -> str:
        source = self._passes.source.source
        name = source.path if source else "The model"
        return f"{name} does not run on LiteRT, so the data cannot be measured: {measured.failure}."

    def _warnings(self, measured: Measured, plan: Plan, recipe: Recipe) -> Iterator[str]:
        if measured.failure:
            yield self.failure(measured)
        if measured.screening.warning:
            yield measured.screening.warning
        if (found := measured.screening.by_design) and (
            found.is_nan or plan.tensors_with(NOT_FINITE)
        ):
            yield found.message
        if self.samples or not measured.calibration.stats:
            return
        if recipe.needs_ranges and (lacking := measured.lacking(plan.graph)):
            yield (
                f"The statistics lack {text.count(len(lacking), 'tensor')} that this recipe's "
                "passes make. Calibrate with this recipe, or give --data too."
            )
        if methods := [each.setting for each in methods_in(recipe) if each.needs is Needs.SAMPLES]:
            yield f"Statistics are not enough for {text.listing(methods)}. Give --data too."

    def _refine(self, plan: Plan, selection: Selection, progress: Progress) -> None:
        try:
            found = on_first_that_runs(
                partial(
                    refine,
                    plan,
                    selection,
                    _slow_methods(selection.recipe),
                    self.samples or (),
                    progress,
                )
            )
        except RuntimeFailure as failure:
            raise JobError(
                f"Fitting the weights failed: {failure}. Use effort=fast, without the methods "
                "that fit weights."
            ) from None
        self._keep(selection.recipe, found)

    def _keep(self, recipe: Recipe, refinements: Refinements) -> None:
        self._refined = dict([*{**self._refined, recipe: refinements}.items()][-_REFINEMENTS_KEPT:])


def _has_no_other_ranges(graph: Graph, recipe: Recipe) -> bool:
    stores_ranges = any(each.stored_range for each in graph.tensors.values() if not each.data)
    return recipe.needs_ranges and not stores_ranges and not recipe.settings.default_range
