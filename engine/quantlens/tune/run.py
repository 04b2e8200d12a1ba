"""A tuning job from end to end: setting the search up, and saying what it found."""

from collections.abc import Callable, Iterator
from functools import partial

from quantlens import text
from quantlens.errors import InputError, JobError
from quantlens.recipe import Recipe
from quantlens.runtime import RuntimeFailure
from quantlens.runtime.beside import Runner
from quantlens.task import Task
from quantlens.temporary import private_folder
from quantlens.tune.budget import Budget
from quantlens.tune.probes import Probes
from quantlens.tune.recipes import Recipes, base_mode
from quantlens.tune.result import Point, Tuning
from quantlens.tune.samples import LEAST_TO_SPLIT, Split, split_samples
from quantlens.tune.scorer import Scorer
from quantlens.tune.search import Search
from quantlens.tune.trials import Trials
from quantlens.workspace import Workspace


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
        private_folder() as folder,
        Runner(start.settings, quiet) as runner,
    ):
        task.report("Calibrating", 0, 1)
        scorer = _scorer(workspace, runner, split, budget)
        recipes = Recipes(split.fitting, _with_methods_chosen(split.fitting, start, task), quiet)
        if not recipes.stages:
            raise InputError(
                f"{workspace.path} has no float operator, so there is nothing to tune."
            )
        probes = Probes(recipes, Scorer(runner, workspace.source, split.probing))
        trials = Trials(split.fitting, scorer, folder, quiet, on_point or (lambda _: None))
        checker = Scorer(runner, workspace.source, split.checking)
        confirm = partial(trials.confirm, whole=workspace, scorer=checker)
        search = Search(budget, recipes, probes, trials, confirm, task)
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
        super().__init__(timeout=whole.timeout)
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


def _scorer(workspace: Workspace, runner: Runner, split: Split, budget: Budget) -> Scorer:
    try:
        scorer = Scorer(runner, workspace.source, split.judging)
    except RuntimeFailure as failure:
        raise JobError(
            f"{workspace.path} does not run on LiteRT, so it cannot be tuned: {failure}."
        ) from None
    if not scorer.has_real_outputs:
        raise InputError(
            f"{workspace.path} has no real-valued output whose error could rank its layers. "
            "Convert it with its scores as an output."
        )
    if budget.kind == "max_drop" and not scorer.has_labels:
        raise InputError(
            "A budget of top-1 needs a class for each sample: an array y, or a subfolder for each "
            "class. --min-sqnr needs none."
        )
    return scorer


def _doubts(best: Point, budget: Budget, split: Split) -> Iterator[str]:
    samples = text.count(len(split.judging), "sample")
    if not split.held_out:
        yield f"With under {LEAST_TO_SPLIT} samples none is held out. Other data may do worse."
    if best.meets(budget) and not best.meets(budget, cautiously=True):
        yield f"The budget is met by less than {samples} can show. Other data may miss it."
