"""Probe each stage, predict the best choices, and try those on the runtime."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from quantlens._util.progress import Progress
from quantlens.recipe import Recipe
from quantlens.search.budget.frontier import Option, frontier, tidied
from quantlens.search.budget.limits import Budget
from quantlens.search.budget.probes import Probes
from quantlens.search.budget.recipes import Recipes
from quantlens.search.budget.stages import FLOAT, WIDE, Level, Stage
from quantlens.search.trials import Point, Trials

# Predictions are near, not exact: these are how far below the largest that fits to try as well.
_STEPS_BACK = (0, 1, 3, 7)
_USUAL_TRIALS = 12


@dataclass
class Explorer:
    budget: Budget
    recipes: Recipes
    probes: Probes
    trials: Trials
    confirm: Callable[[Point], None]
    progress: Progress
    _confirmed: set[Recipe] = field(default_factory=set)

    def explore(self, proposed: Iterable[Recipe]) -> None:
        for recipe in proposed:
            self._try(recipe)
        usual = self._for_each_stage("Ranking layers", self.probes.usual)
        mode = self.recipes.mode
        for plain in (mode, 8), (mode, 4), *[(WIDE, 8)] * (mode == "int8"):
            self._try(self.recipes.uniform(*plain))
        families = [usual]
        if self.budget.values.keys() & {"max_latency", "max_arena"}:  # 16 bits cost both.
            families.insert(0, [[each for each in own if WIDE not in each.level] for own in usual])
        for options in families:
            if self.budget.limits_quality:
                self._least_size(options)
            else:
                self._least_error(options)

    def best(self) -> Point | None:
        """The best point so far, once it has stayed the best after its final check."""
        while points := self.trials.points:
            unbeaten = (p for p in points if not any(self.budget.beats(q, p) for q in points))
            best = min(unbeaten, key=self._preference)
            if best.recipe in self._confirmed:
                return best
            self.progress.report("Checking the result", 0, 1)
            self.confirm(best)
            self._confirmed.add(best.recipe)
        return None

    def _preference(self, point: Point) -> tuple[float, ...]:
        budget = self.budget
        if not budget.is_met(point):
            return 2, budget.shortfall(point), point.bytes
        if not budget.limits_quality:
            return 0, self._unwanted(point), *(-each for each in budget.quality(point)), point.bytes
        if budget.is_met(point, cautiously=True):
            return 0, self._unwanted(point), 0, point.bytes, -point.sqnr
        return 0, self._unwanted(point), 1, budget.shortfall(point, cautiously=True), point.bytes

    def _unwanted(self, point: Point) -> int:
        """Layers that are not integer are a last resort, unless time itself is measured."""
        return 0 if "max_latency" in self.budget.values else point.other_layers

    @property
    def _most_bytes(self) -> float:
        return float(self.budget.values.get("max_size", math.inf))

    def _least_error(self, options: list[list[Option]]) -> None:
        choices = self._choices(options)
        if (excess := self._size(choices[0]) - self._most_bytes) > 0:
            choices = self._choices(self._with_hybrids(options, excess))
        fitting = bisect_left(choices, True, key=lambda each: self._size(each) > self._most_bytes)
        for back in _STEPS_BACK:
            self._try(self._recipe(choices[max(0, fitting - 1 - back)]))
        # For the plot: what a smaller and a larger budget would buy.
        for index in fitting // 2, (fitting + len(choices) - 1) // 2:
            self._try(self._recipe(choices[index]))

    def _with_hybrids(self, usual: list[list[Option]], excess: float) -> list[list[Option]]:
        """Allow as few layers that are not integer as will save `excess` bytes."""
        smallest = self._for_each_stage("Trying hybrid layers", self.probes.smallest)
        savings = [
            min(each.price for each in own) - min(each.price for each in (*own, *other))
            for own, other in zip(usual, smallest, strict=True)
        ]
        options = list(usual)
        for index in sorted(range(len(usual)), key=lambda index: -savings[index]):
            options[index] = usual[index] + smallest[index]
            excess -= savings[index]
            if excess <= 0 and self._size(self._choices(options)[0]) <= self._most_bytes:
                break
        return options

    def _least_size(self, usual: list[list[Option]]) -> None:
        self._bisect(self._choices(usual))
        if self._is_met():
            return
        surcharge = 4 * self.recipes.plain.summary.source_bytes  # More than any choice can save.
        fallbacks = self._for_each_stage(
            "Trying float layers", lambda stage: self.probes.fallbacks(stage, surcharge)
        )
        choices = self._choices([a + b for a, b in zip(usual, fallbacks, strict=True)])
        self._bisect(choices)
        if not self._is_met():
            self._try(self._recipe(choices[-1]))

    def _is_met(self) -> bool:
        enough = any(self.budget.is_met(point) for point in self.trials.points)
        return enough and (best := self.best()) is not None and self.budget.is_met(best)

    def _bisect(self, choices: Sequence[list[Level]]) -> None:
        def is_enough(levels: list[Level]) -> bool:
            point = self._try(self._recipe(levels))
            return point is not None and self.budget.is_good_enough(point)

        bisect_left(choices, True, key=is_enough)

    def _for_each_stage(
        self, title: str, probe: Callable[[Stage], list[Option]]
    ) -> list[list[Option]]:
        options = []
        for done, stage in enumerate(self.recipes.stages):
            self.progress.report(title, done, len(self.recipes.stages))
            options.append(probe(stage))
        return options

    def _choices(self, options: list[list[Option]]) -> list[list[Level]]:
        # A stage that the runtime refuses at every level stays in float.
        options = [each or [Option(Level(FLOAT, FLOAT), 0, 0)] for each in options]
        size = self.recipes.plain.summary.estimated_bytes
        smallest, *others = frontier(options)
        tidy = (tidied(choice, options, size) for choice in (smallest, *others))
        return [[each.level for each in smallest], *tidy]

    def _recipe(self, levels: list[Level]) -> Recipe:
        return self.recipes.of(dict(zip(self.recipes.stages, levels, strict=True)))

    def _size(self, levels: list[Level]) -> int:
        return self.recipes.planned(self._recipe(levels)).summary.estimated_bytes

    def _try(self, recipe: Recipe) -> Point | None:
        done = len(self.trials.points)
        self.progress.report("Trying recipes", done, max(done + 1, _USUAL_TRIALS))
        return self.trials.run(recipe)
