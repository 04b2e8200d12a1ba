"""The search: probe each stage, predict the best choices, and try those on the runtime."""

import tempfile
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from quantlens import text
from quantlens.errors import InputError, JobError
from quantlens.recipe import Recipe
from quantlens.runtime import RuntimeFailure
from quantlens.task import Task
from quantlens.tune.budget import Budget
from quantlens.tune.frontier import Option, frontier, tidied
from quantlens.tune.judge import Judge, Runner
from quantlens.tune.probes import Probes
from quantlens.tune.recipes import Recipes, base_mode
from quantlens.tune.result import Point, Tuning
from quantlens.tune.samples import LEAST_TO_SPLIT, Split, split_samples
from quantlens.tune.stages import FLOAT, WIDE, Level, Stage
from quantlens.tune.trials import Trials
from quantlens.workspace import Workspace

# Predictions are near, not exact: these are how far below the largest that fits to try as well.
_STEPS_BACK = (0, 1, 3, 7)
_USUAL_TRIALS = 12


def tune(
    workspace: Workspace,
    start: Recipe,
    budget: Budget,
    task: Task | None = None,
    on_point: Callable[[Point], None] | None = None,
) -> Tuning:
    """Chooses modes and weight bits. The rules and the other settings of `start` stay."""
    task = task or Task()
    quiet = _Quiet(task)
    if workspace.dataset(start.settings) is None:
        raise InputError("Tuning measures errors, so it needs samples. Give them with --data.")
    split = split_samples(workspace, start.settings, all_labels=budget.kind == "max_drop")
    with (
        tempfile.TemporaryDirectory(prefix="quantlens-", ignore_cleanup_errors=True) as folder,
        Runner(workspace.source, start.settings, quiet) as runner,
    ):
        task.report("Calibrating", 0, 1)
        judge = _judge(workspace, runner, split, budget)
        recipes = Recipes(split.fitting, _with_methods_chosen(split.fitting, start, task), quiet)
        if not recipes.stages:
            raise InputError(
                f"{workspace.path} has no float operator, so there is nothing to tune."
            )
        probes = Probes(recipes, Judge(runner, split.probing))
        trials = Trials(split.fitting, judge, Path(folder), quiet, on_point or (lambda _: None))
        confirm = partial(trials.confirm, whole=workspace, judge=Judge(runner, split.checking))
        search = _Search(budget, recipes, probes, trials, confirm, task)
        search.explore()
        if (best := search.best()) is None:
            assert trials.refusal
            raise trials.refusal
        ranking = filter(None, map(probes.sensitivity, recipes.stages))
        return Tuning(
            budget,
            start,
            best,
            tuple(sorted(trials.points, key=lambda point: (point.bytes, point.sqnr))),
            tuple(sorted(ranking, key=lambda each: each.sqnr_8)),
            len(split.judging),
            split.held_out,
            (*workspace.snapshot(best.recipe, quiet).warnings, *_doubts(best, budget, split)),
        )


class _Quiet(Task):
    """For the many small steps, whose progress would hide that of the whole."""

    def __init__(self, whole: Task) -> None:
        super().__init__()
        self._whole = whole

    def raise_if_cancelled(self) -> None:
        self._whole.raise_if_cancelled()


def _with_methods_chosen(fitting: Workspace, start: Recipe, task: Task) -> Recipe:
    """effort=best chooses its methods once here, since choosing for every trial takes too long."""
    if start.settings.effort != "best":
        return start
    methods = {"effort": "fast"}
    for bits in 4, 8:
        recipe = start.with_settings({"mode": base_mode(start), "weight_bits": bits})
        fitting.snapshot(recipe, task)
        methods |= fitting.chosen_methods(recipe)
    return start.with_settings(methods)


def _judge(workspace: Workspace, runner: Runner, split: Split, budget: Budget) -> Judge:
    try:
        judge = Judge(runner, split.judging)
    except RuntimeFailure as failure:
        raise JobError(
            f"{workspace.path} does not run on LiteRT, so it cannot be tuned: {failure}."
        ) from None
    if not judge.has_real_outputs:
        raise InputError(
            f"{workspace.path} has no real-valued output whose error could rank its layers. "
            "Convert it with its scores as an output."
        )
    if budget.kind == "max_drop" and not judge.has_labels:
        raise InputError(
            "A budget of top-1 needs a class for each sample: an array y, or a subfolder for each "
            "class. --min-sqnr needs none."
        )
    return judge


def _doubts(best: Point, budget: Budget, split: Split) -> Iterator[str]:
    samples = text.count(len(split.judging), "sample")
    if not split.held_out:
        yield (f"With under {LEAST_TO_SPLIT} samples none is held out. Other data may do worse.")
    if best.meets(budget) and not best.meets(budget, cautiously=True):
        yield f"The budget is met by less than {samples} can show. Other data may miss it."


@dataclass
class _Search:
    budget: Budget
    recipes: Recipes
    probes: Probes
    trials: Trials
    confirm: Callable[[Point], None]
    task: Task
    _confirmed: set[Recipe] = field(default_factory=set)

    def explore(self) -> None:
        usual = self._for_each_stage("Ranking layers", self.probes.usual)
        mode = self.recipes.mode
        for plain in (mode, 8), (mode, 4), *[(WIDE, 8)] * (mode == "int8"):
            self._try(self.recipes.uniform(*plain))
        if self.budget.is_size:
            self._least_error(usual)
        else:
            self._least_size(usual)

    def best(self) -> Point | None:
        """The best point so far, once it has stayed the best after its final check."""
        while points := self.trials.points:
            best = min(points, key=self._preference)
            if best.recipe in self._confirmed:
                return best
            self.task.report("Checking the result", 0, 1)
            self.confirm(best)
            self._confirmed.add(best.recipe)
        return None

    def _preference(self, point: Point) -> tuple[float, ...]:
        budget = self.budget
        if not point.meets(budget):
            return 2, point.shortfall(budget), point.bytes
        if budget.is_size:
            return 0, point.other_layers, -point.sqnr, point.bytes
        if point.meets(budget, cautiously=True):
            return 0, point.other_layers, 0, point.bytes, -point.sqnr
        return 0, point.other_layers, 1, point.shortfall(budget, cautiously=True), point.bytes

    def _least_error(self, options: list[list[Option]]) -> None:
        choices = self._choices(options)
        if (excess := self._size(choices[0]) - self.budget.limit) > 0:
            choices = self._choices(self._with_hybrids(options, excess))
        fitting = bisect_left(choices, True, key=lambda each: self._size(each) > self.budget.limit)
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
            if excess <= 0 and self._size(self._choices(options)[0]) <= self.budget.limit:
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
        enough = any(point.meets(self.budget) for point in self.trials.points)
        return enough and (best := self.best()) is not None and best.meets(self.budget)

    def _bisect(self, choices: Sequence[list[Level]]) -> None:
        def is_enough(levels: list[Level]) -> bool:
            point = self._try(self._recipe(levels))
            return point is not None and point.meets(self.budget, cautiously=True)

        bisect_left(choices, True, key=is_enough)

    def _for_each_stage(
        self, title: str, probe: Callable[[Stage], list[Option]]
    ) -> list[list[Option]]:
        options = []
        for done, stage in enumerate(self.recipes.stages):
            self.task.report(title, done, len(self.recipes.stages))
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
        return self.trials.size(self.recipes.planned(self._recipe(levels)))

    def _try(self, recipe: Recipe) -> Point | None:
        done = len(self.trials.points)
        self.task.report("Trying recipes", done, max(done + 1, _USUAL_TRIALS))
        return self.trials.run(recipe)
