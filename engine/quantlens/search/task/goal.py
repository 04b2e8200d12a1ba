"""Doing as little as keeps the task: the plain plan, the methods stage by stage, then widening."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from quantlens._util.progress import Progress
from quantlens.cost.operations import is_mostly_dense, multiply_accumulates
from quantlens.methods import METHODS
from quantlens.methods.base import Stage, Trial, has_4_bits
from quantlens.metrics.tasks import Task
from quantlens.recipe import SETTINGS, Recipe, Settings
from quantlens.search.task.gain import helps
from quantlens.search.task.hybrid import suits_hybrid
from quantlens.search.task.panel import choose_panel
from quantlens.search.task.widening import Widening, may_widen
from quantlens.search.trials import Costs, Fold, Point, Trials, estimated_costs
from quantlens.workspace import Choice, Snapshot, Workspace
from quantlens.workspace.choice import Step

# With min_agreement=auto, in points beside the agreement from which a task is kept.
_MARGIN = 2.0  # The goal lies above it, since other samples score a point or two less.
_HYBRID_MARGIN = 1.0  # A hybrid plan has no ranges that other samples could exceed.
_LARGE = 1e8  # Products in one run, from which gradients and fitting take minutes.
# effort=best first goes the way of effort=auto, so that its own methods must improve on that.
_TRIALS = sorted(
    (Trial({"global_pool_to_mean": True}), *(each for method in METHODS for each in method.trials)),
    key=lambda trial: trial.only_for_best,
)


class KeepTask:
    def __init__(self, workspace: Workspace, settings: Settings) -> None:
        self._panel = choose_panel(workspace, settings)
        self._is_thorough = settings.effort == "best"
        self._asked = settings.min_agreement if settings.min_agreement != "auto" else None
        self._margin = _MARGIN

    def fold(self) -> Fold:
        return self._panel.full

    def costs(self, snapshot: Snapshot) -> Costs:
        return estimated_costs(snapshot)

    def pursue(self, trials: Trials, start: Recipe, progress: Progress) -> Choice:
        self._trials, self._start, self._progress = trials, start, progress
        plain = None if self._is_thorough else trials.run_on(self._panel.quick, start)
        if plain and self._serves(plain, self._goal):
            return _plain_choice(plain)
        may_be_hybrid = self._may_widen and suits_hybrid(self._planned(Choice()))
        if may_be_hybrid and (hybrid := self._instead_of_integers(plain or self._run(Choice()))):
            self._margin = _HYBRID_MARGIN
            return self._improved(hybrid, ("dynamic",), ladders=(True,))
        if (plain := self._run(Choice())) is None:
            return Choice()  # The export says why.
        choice = _plain_choice(plain)
        return self._improved(choice, start.modes, (False, True) if may_be_hybrid else (False,))

    def _instead_of_integers(self, plain: Point | None) -> Choice | None:
        """The hybrid plan, where the slow search for an integer one could not pay."""
        fitting = self._panel.full.fitting
        if not plain or plain.agreement is None or multiply_accumulates(fitting.source) < _LARGE:
            return None
        choice = _plain_choice(plain)
        if (hybrid := self._widening(choice, from_hybrid=True).narrowest()) is None:
            return None
        is_hopeless = plain.agreement < self._task.lost_below
        is_faster = estimated_costs(self._planned(hybrid)).time <= plain.costs.time
        if (not is_hopeless and not is_faster) or not (point := self._run(hybrid)):
            return None
        is_better = (point.agreement or 0) > plain.agreement
        return hybrid.after("hybrid layers", point.agreement, True) if is_better else None

    def _improved(self, choice: Choice, modes: Collection[str], ladders: Sequence[bool]) -> Choice:
        """With the methods that act in these modes, and then widened. True is the hybrid ladder."""
        # Methods cost an export nothing, so they are tried until other data would pass too.
        goal = self._goal if self._asked else self._goal + self._task.spread
        for stage in Stage:
            if self._is_thorough or not self._is_enough(choice, goal):
                choice = self._with_methods(choice, stage, modes)
        if not self._may_widen or self._is_enough(choice, self._goal):
            return choice
        return max((self._widened(choice, each) for each in ladders), key=self._merit)

    def _merit(self, choice: Choice) -> tuple[bool, bool, float]:
        """Of two that reach the goal the faster is better, and otherwise the more accurate."""
        point, is_enough = self._run(choice), self._is_enough(choice, self._goal)
        if point is None:
            return False, False, -math.inf
        merit = -point.costs.time if is_enough else point.agreement or 0
        return self._is_enough(choice, self._floor), is_enough and not choice.warnings, merit

    @property
    def _may_widen(self) -> bool:
        return self._asked != 0 and may_widen(self._start)

    @property
    def _floor(self) -> float:
        return float(self._asked or self._task.kept_from - self._task.slack)

    def _planned(self, choice: Choice) -> Snapshot:
        recipe, progress = choice.applied_to(self._start), self._progress.silenced()
        return self._panel.full.fitting.snapshot(recipe, progress, refine=False)

    def _widening(self, choice: Choice, from_hybrid: bool) -> Widening:
        fitting, progress = self._panel.full.fitting, self._progress.silenced()
        return Widening(fitting, choice, self._start, progress, from_hybrid)

    @property
    def _task(self) -> Task:
        """Where signatures differ in their tasks, that of the first."""
        bound = self._panel.full.fitting.bound(self._start.settings)
        return next(iter(bound.measurements.tasks(bound.settings, self._trials.runner).values()))

    @property
    def _goal(self) -> float:
        return float(self._asked or self._task.kept_from + self._margin)

    @property
    def _caution(self) -> float:
        """A model that needs widening is frail, and few samples miss its worst cases.

        One new sample in n + 1 does worse than all n, and is taken to lose half of its task.
        """
        return min(50 / (self._panel.unseen.stop + 1), (100 - self._goal) / 2)

    def _run(self, choice: Choice, start: Recipe | None = None) -> Point | None:
        done = len(self._trials.results)
        self._progress.report("Searching", done, done + len(Stage) + 1)
        return self._trials.run(choice.applied_to(start or self._start))

    def _serves(self, point: Point, goal: float) -> bool:
        """By a standard error, since other samples may do worse."""
        if (verdict := point.comparison.verdict) is None or verdict.agreement is None:
            return False
        if verdict.task.counts_whole_samples and not self._asked:
            return verdict.reaches(goal)
        return verdict.agreement - (verdict.uncertainty or 0) >= goal

    def _is_enough(self, choice: Choice, goal: float) -> bool:
        """Samples in which the float model finds nothing give no reason to do more."""
        if (point := self._run(choice)) is None:
            return False
        if point.agreement is None or not self._serves(point, goal):
            return point.agreement is None
        # A number that the user gave must also hold on the samples that the export is judged by.
        quick = self._trials.run_on(self._panel.quick, point.recipe) if self._asked else point
        return quick is not None and (quick.agreement or 0) >= min(goal, point.agreement)

    def _with_methods(self, choice: Choice, stage: Stage, modes: Collection[str]) -> Choice:
        kept, tried = choice, list(self._trials_of(stage, modes))
        for trial in tried:
            added = replace(kept, settings=self._own({**kept.settings, **trial.settings}))
            start = self._start.with_settings(trial.conditions)
            if self._helps(self._run(kept, start), self._run(added, start), stage):
                kept = added
        if not tried:
            return choice
        # What was turned down is shown with the agreement that it gave.
        point = self._run(added, start) if kept is choice else self._run(kept)
        return kept.after(
            stage.name.lower(), point.agreement if point else None, kept is not choice
        )

    def _own(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """Those that the search changes. It leaves alone what the user has set."""
        given = self._start.settings
        return {
            key: value
            for key, value in settings.items()
            if given.get(key) == SETTINGS[key].default != value
        }

    def _trials_of(self, stage: Stage, modes: Collection[str]) -> Iterator[Trial]:
        """Those that have an effect in these modes, and that the user has not set."""
        start, source = self._start, self._panel.full.fitting.source
        if stage is Stage.FITTING and self._panel.unseen.start == self._panel.unseen.stop:
            return  # On the samples that they were fitted to, weights always seem better.
        is_large = is_mostly_dense(source) and multiply_accumulates(source) >= _LARGE
        if stage is Stage.FITTING and is_large and not (self._is_thorough or has_4_bits(start)):
            return  # It takes minutes, and a transformer loses little in its 8-bit weights.
        for trial in _TRIALS:
            can_act = any(
                set(modes) & set(SETTINGS[key].modes) for key in self._own(trial.settings)
            )
            is_wanted = self._is_thorough or not trial.only_for_best
            if trial.stage is stage and can_act and is_wanted and trial.suits(source, start):
                yield trial

    def _helps(self, before: Point | None, after: Point | None, stage: Stage) -> bool:
        if before is None or after is None:
            return False
        return helps(before, after, self._panel.unseen, is_fitted=stage is Stage.FITTING)

    def _widened(self, choice: Choice, from_hybrid: bool) -> Choice:
        """Fitting is slow, so the fewest operators are found without it, and then fitted."""
        widening = self._widening(choice.without_fitting(), from_hybrid)
        goal = self._goal if self._asked or from_hybrid else self._goal + self._caution
        best = widening.least(lambda each: self._is_enough(each, goal), within_limits=True)
        floor = self._floor
        fitted = replace(best, settings=choice.settings)
        if not self._is_enough(best, floor) and not self._is_enough(fitted, floor):
            best = widening.least(lambda each: self._is_enough(each, floor), within_limits=False)
            fitted = replace(best, settings=choice.settings)
        if self._helps(self._run(best), self._run(fitted), Stage.FITTING):
            best = fitted
        before, after = self._run(choice), self._run(best)
        if best.rules in ((), choice.rules) or not before or not after:
            return choice
        if (after.agreement or 0) <= (before.agreement or 0) and not self._helps(
            before, after, Stage.RANGES
        ):
            return choice.after("widening", after.agreement, is_kept=False)
        best = replace(best, warnings=tuple(widening.excesses(best)))
        return best.after("widening", after.agreement, is_kept=True)


def _plain_choice(plain: Point) -> Choice:
    return Choice(steps=(Step("the plain plan", plain.agreement, True),))
