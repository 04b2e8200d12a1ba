"""A tuning job from end to end: splitting the samples, searching, and saying what was found."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from quantlens._util import text
from quantlens._util.errors import InputError, JobError
from quantlens._util.progress import Progress
from quantlens._util.temporary import private_folder
from quantlens.cost import latency, multiply_accumulates
from quantlens.data import Subset
from quantlens.metrics import Judge
from quantlens.recipe import Recipe
from quantlens.recipe.feedback import is_stream
from quantlens.runtime import RuntimeFailure
from quantlens.search.budget.explore import Explorer
from quantlens.search.budget.limits import Budget
from quantlens.search.budget.probes import Probes
from quantlens.search.budget.recipes import Recipes, base_mode
from quantlens.search.budget.result import Tuning
from quantlens.search.run import search
from quantlens.search.task import searched_snapshot
from quantlens.search.task.widening import Widening, may_widen
from quantlens.search.trials import Costs, Fold, Point, Trials, estimated_costs
from quantlens.targets import TARGETS
from quantlens.workspace import Snapshot, Workspace
from quantlens.workspace.device import exported_device

_LEAST_TO_SPLIT = 16
_TIMING = 0.5  # Seconds for each recipe.
# Multiplications to spend on one run. Seconds would make the result depend on the machine.
_PROBE_WORK, _JUDGING_WORK = 2e9, 4e9


def tune(
    workspace: Workspace,
    start: Recipe,
    budget: Budget,
    progress: Progress | None = None,
    on_point: Callable[[Point], None] | None = None,
) -> Tuning:
    """Chooses modes and weight bits. The rules and the other settings of `start` stay."""
    if workspace.dataset(start.settings) is None:
        raise InputError("Tuning measures errors, so it needs samples. Give them with --data.")
    firmware = TARGETS[start.settings.target].firmware
    if "max_arena" in budget.values and not (firmware and firmware.runs_on_micro):
        raise InputError("An arena is TFLite Micro's working memory. Add --set target=tflm.")
    progress = progress or Progress()
    workspace.snapshot(start, progress, "always", refine=False)  # It finds samples that give NaN.
    goal = MeetBudget(workspace, start, budget, progress.silenced())
    return search(start, goal, progress, on_point)


class MeetBudget:
    def __init__(self, whole: Workspace, start: Recipe, budget: Budget, quiet: Progress) -> None:
        self._quiet = quiet
        self._whole, self._budget, self._settings = whole, budget, start.settings
        self._samples = whole.bound(start.settings).measurements.samples
        count = len(self._samples)
        self._fitted = self._judged = order = list(range(count))
        if count >= _LEAST_TO_SPLIT:
            if not is_stream(whole.source, start.settings):  # Samples often come sorted by class.
                order = np.random.default_rng(0).permutation(count).tolist()
            self._fitted, self._judged = order[: (count + 1) // 2], order[(count + 1) // 2 :]
        self._is_held_out = self._fitted is not self._judged
        self._work = max(multiply_accumulates(whole.source), 1)
        # Top-1 is coarse, so it is judged on every sample that is held out.
        self._most = (
            count
            if "max_drop" in budget.values
            else int(np.clip(_JUDGING_WORK / self._work, 32, 512))
        )
        self._judged = self._judged[: self._most]

    def fold(self) -> Fold:
        fitting = self._whole.with_samples(self._settings, Subset(self._samples, self._fitted))
        return Fold(fitting, self._judge(self._judged))

    def costs(self, snapshot: Snapshot) -> Costs:
        costs, asked = estimated_costs(snapshot), self._budget.values
        if "max_latency" in asked:
            timed = latency(
                snapshot.source, snapshot.result, [self._samples[0]], self._quiet, _TIMING
            )
            costs = costs._replace(latency=timed.ratio)
        if "max_arena" in asked and (device := exported_device(snapshot)):
            costs = costs._replace(arena=device.arena_bytes)
        return costs

    def pursue(self, trials: Trials, start: Recipe, progress: Progress) -> Tuning:
        progress.report("Calibrating", 0, 1)
        self._check_the_source(trials)
        fitting, quiet = trials.fold.fitting, progress.silenced()
        recipes = Recipes(fitting, _with_methods_chosen(fitting, start, progress), quiet)
        if not recipes.stages:
            raise InputError(f"{fitting.path} has no float operator, so there is nothing to tune.")
        probing = self._fitted[: int(np.clip(_PROBE_WORK / self._work, 8, 128))]
        probes = Probes(recipes, self._judge(probing), trials.runner)
        checked = (
            [*self._fitted[: self._most], *self._judged] if self._is_held_out else self._judged
        )
        final = Fold(self._whole, self._judge(checked))
        explorer = Explorer(
            self._budget,
            recipes,
            probes,
            trials,
            lambda point: _confirm(trials, final, point),
            progress,
        )
        explorer.explore(self._for_the_task(fitting, start, quiet))
        if (best := explorer.best()) is None:
            assert trials.refusal
            raise trials.refusal
        ranking = filter(None, map(probes.sensitivity, recipes.stages))
        return Tuning(
            self._budget,
            start,
            best,
            self._whole.snapshot(best.recipe, quiet),
            tuple(sorted(trials.points, key=lambda point: (point.bytes, point.sqnr))),
            tuple(sorted(ranking, key=lambda each: each.sqnr_8)),
            len(self._judged),
            self._is_held_out,
            tuple(self._warnings(best)),
        )

    def _for_the_task(self, fitting: Workspace, start: Recipe, quiet: Progress) -> Iterator[Recipe]:
        """What the default search would try, which costs less time than mixes with 16 bits."""
        if self._budget.values.keys().isdisjoint({"min_agreement", "max_latency"}):
            return
        start = start.with_settings({"mode": base_mode(start), "min_agreement": 0})
        choice = searched_snapshot(fitting, start, quiet).choice
        start = start.with_settings({"min_agreement": "auto"})
        yield choice.applied_to(start)
        if may_widen(start):
            rungs = list(Widening(fitting, choice.without_fitting(), start, quiet).rungs())
            yield from (each.applied_to(start) for each in rungs[::-2])

    def _judge(self, indices: Sequence[int]) -> Judge:
        bound = self._whole.bound(self._settings)
        return bound.judge_on(Subset(self._samples, indices), self._is_held_out, smooth=False)

    def _check_the_source(self, trials: Trials) -> None:
        judge, path = trials.fold.judge, self._whole.path
        try:
            kernels = judge.kernels(trials.runner)
        except RuntimeFailure as failure:
            raise JobError(
                f"{path} does not run on LiteRT, so it cannot be tuned: {failure}."
            ) from None
        with_itself = judge.score(trials.runner, None, kernels, kernels)
        if with_itself.sqnr is None:
            raise InputError(
                f"{path} has no real-valued output whose error could rank its layers. "
                "Convert it with its scores as an output."
            )
        if "min_agreement" in self._budget.values and not (
            with_itself.verdict and with_itself.verdict.agreement
        ):
            raise InputError(
                f"{path} finds nothing in these samples, so they can show no agreement. Give "
                "samples like those that it is meant for."
            )
        if "max_drop" in self._budget.values and not with_itself.top1:
            dataset = self._whole.dataset(self._settings)
            needs = (
                "A budget of top-1 needs a class for each sample: an array y, or a subfolder for "
                "each class. --min-sqnr needs none."
            )
            raise InputError(" ".join([needs, *(dataset.warnings if dataset else ())]))

    def _warnings(self, best: Point) -> Iterator[str]:
        if not self._is_held_out:
            yield f"With under {_LEAST_TO_SPLIT} samples none is held out. Other data may do worse."
        if self._budget.is_met(best) and not self._budget.is_met(best, cautiously=True):
            samples = text.count(len(self._judged), "sample")
            yield f"The budget is met by less than {samples} can show. Other data may miss it."


def _with_methods_chosen(fitting: Workspace, start: Recipe, progress: Progress) -> Recipe:
    """Methods are chosen once here, since choosing for every trial takes too long."""
    methods: dict[str, object] = {}
    for bits in {"fast": (), "auto": (8,), "best": (4, 8)}[start.settings.effort]:
        recipe = start.with_settings(
            {"mode": base_mode(start), "weight_bits": bits, "min_agreement": 0}
        )
        choice = searched_snapshot(fitting, recipe, progress).choice
        methods |= (
            choice if start.settings.effort == "best" else choice.without_fitting()
        ).settings
    methods.pop("rescale_channels", None)  # It suits one width of weights, and those vary here.
    return start.with_settings(methods | {"effort": "fast"})


def _confirm(trials: Trials, final: Fold, point: Point) -> None:
    """Run the file that the user will get, fitted to all the data, and keep the worse figures."""
    whole, progress = final.fitting, trials.runner.progress
    result = trials.run_on(final, point.recipe)
    try:
        with private_folder() as folder:
            whole.export(
                whole.snapshot(point.recipe, progress), folder / "trial", progress=progress
            )
    except (JobError, InputError) as refusal:
        trials.refusal, result = trials.refusal or refusal, None
    if result:
        noisier = min(point, result, key=lambda each: each.sqnr)
        top1 = max(point.top1, result.top1, key=lambda each: each.drop if each else 0)
        verdict = min(point, result, key=lambda each: each.agreement or 0).comparison.verdict
        result = replace(result, comparison=replace(noisier.comparison, top1=top1, verdict=verdict))
    trials.results[point.recipe] = result
