"""From a recipe to a snapshot, for one model and one set of samples, reusing what it can."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache, partial
from typing import Literal
from weakref import WeakKeyDictionary

from quantlens._util import text
from quantlens._util.errors import JobError
from quantlens._util.progress import Progress
from quantlens.calibrate.measured import Measured
from quantlens.calibrate.sensitivity import Sensitivities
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
from quantlens.workspace.measurements import Measurements, failure_message
from quantlens.workspace.snapshot import Snapshot

# "needed" measures only what the recipe's plan depends on; "never" makes do with what is known.
Measure = Literal["needed", "always", "never"]

_REFINEMENTS_KEPT = 4


def _acting_methods(recipe: Recipe) -> list[Method]:
    return [
        each
        for each in methods_in(recipe)
        if not recipe.modes.isdisjoint(SETTINGS[each.setting].modes)
    ]


class Pipeline:
    """One thread may do slow work here, while another plans with measure="never"."""

    def __init__(self, passes: PassRunner, measurements: Measurements) -> None:
        self.measurements = measurements
        self._passes, self._planner = passes, Planner(METHODS)
        self._with_inner_tensors = lru_cache(maxsize=4)(with_inner_tensors)
        self._rewriters = {
            method: PassRunner(passes.source, [step])
            for method in METHODS
            if (step := method.rewrite(measurements))
        }
        self._borrowed: WeakKeyDictionary[Graph, Measured] = WeakKeyDictionary()
        self._refined: dict[Recipe, Refinements] = {}

    def snapshot(
        self, recipe: Recipe, progress: Progress, measure: Measure, refining: bool
    ) -> Snapshot:
        """With `refining` off, the slow methods count only if their work has been done already."""
        known, methods = self.measurements, _acting_methods(recipe)
        measuring = measure == "always" or (
            measure == "needed"
            and (recipe.needs_ranges or any(each.needs is not Needs.NOTHING for each in methods))
        )
        may_work = measuring and refining
        lacks_work = False

        def measured_on(graph: Graph) -> Measured:
            return known.measure(graph, recipe, progress) if measuring else known.measured

        def sensitivities_of(graph: Graph) -> Sensitivities | None:
            nonlocal lacks_work
            if known.has_samples and not known.measured.failure:
                if may_work or known.knows_sensitivities(graph):
                    return known.measure_sensitivities(graph, recipe.settings, progress)
                lacks_work = True
            return None

        prepared = self.passed(recipe)
        for method in methods:
            if method.needs is Needs.NOTHING and method in self._rewriters:
                prepared = self._rewriters[method].run(recipe, after=prepared)
        measured = measured_on(prepared.graph)
        if not known.has_samples and prepared.bounded_by:  # Saved statistics may predate a pass.
            if prepared.graph not in self._borrowed:
                self._borrowed[prepared.graph] = measured.borrowing(prepared.bounded_by)
            measured = self._borrowed[prepared.graph]
        for method, rewriter in self._rewriters.items():
            if not known.has_samples or measured.lacking(prepared.graph):
                break
            if method.needs is Needs.NOTHING or not (method in methods or method.counts_when_off):
                continue
            if method.needs is not Needs.SENSITIVITY or sensitivities_of(prepared.graph):
                prepared = rewriter.run(recipe, after=prepared)
                measured = measured_on(prepared.graph)

        graph, selection = prepared.graph, prepared.selection(recipe)
        stats, warnings = measured.calibration.stats or None, list[str]()
        is_weighed = any(
            each.needs is Needs.SENSITIVITY and each not in self._rewriters for each in methods
        )
        sensitivities = sensitivities_of(graph) if is_weighed else None
        if sensitivities:
            warnings += sensitivities.warnings(graph)
        plan = partial(self._planner.plan, graph, selection, stats, sensitivities=sensitivities)
        if (slow := [each for each in methods if each.visitor]) and known.has_samples:
            if obstacle := layerwise_obstacle(graph, recipe.settings):
                warnings.append(f"The weights of this model cannot be fitted, since {obstacle}.")
                self._keep(recipe, UNREFINED)
            elif may_work and stats and recipe not in self._refined:
                self._refine(plan(), selection, slow, progress)
            lacks_work |= recipe not in self._refined and not may_work
        planned = plan(self._refined.get(recipe))
        return Snapshot(
            prepared,
            selection,
            planned,
            stats,
            samples=measured.calibration.samples if stats else 0,
            pending=known.has_samples and bool(measured.lacking(graph)),
            data_warnings=(*self._warnings(measured, planned, recipe), *warnings),
            is_refined=not lacks_work,
        )

    def passed(self, recipe: Recipe) -> Prepared:
        """After the passes that need no data."""
        prepared = self._passes.run(recipe)
        return replace(prepared, graph=self._with_inner_tensors(prepared.graph))

    def _warnings(self, measured: Measured, plan: Plan, recipe: Recipe) -> Iterator[str]:
        if measured.failure:
            yield failure_message(self._passes.source, measured)
        if measured.screening.warning:
            yield measured.screening.warning
        if (found := measured.screening.by_design) and (
            found.is_nan or plan.tensors_with(NOT_FINITE)
        ):
            yield found.message
        if self.measurements.has_samples or not measured.calibration.stats:
            return
        tensors = plan.graph.tensors
        lacking = [id for id in measured.lacking(plan.graph) if not tensors[id].stored_range]
        if recipe.needs_ranges and lacking:
            yield (
                f"The statistics lack {text.count(len(lacking), 'tensor')} that this recipe's "
                "passes make. Calibrate with this recipe, or give --data too."
            )
        if methods := [
            each.setting
            for each in methods_in(recipe)
            if each.needs not in (Needs.NOTHING, Needs.STATISTICS)
        ]:
            yield f"Statistics are not enough for {text.listing(methods)}. Give --data too."

    def _refine(
        self, plan: Plan, selection: Selection, methods: list[Method], progress: Progress
    ) -> None:
        known, recipe = self.measurements, selection.recipe
        try:
            objectives = known.objectives(plan.graph, recipe.settings, progress)
            found = on_first_that_runs(
                partial(refine, plan, selection, methods, known.samples, objectives, progress)
            )
        except RuntimeFailure as failure:
            raise JobError(
                f"Fitting the weights failed: {failure}. Use effort=fast, without the methods "
                "that fit weights."
            ) from None
        self._keep(recipe, found)

    def _keep(self, recipe: Recipe, refinements: Refinements) -> None:
        self._refined = dict([*{**self._refined, recipe: refinements}.items()][-_REFINEMENTS_KEPT:])
