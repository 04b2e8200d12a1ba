"""The search itself: a goal proposes recipes, and the judge scores them on held-out samples."""

from collections.abc import Callable
from typing import Protocol, TypeVar

from quantlens._util.progress import Progress
from quantlens.metrics import Runner
from quantlens.recipe import Recipe
from quantlens.search.trials import Costs, Fold, Point, Trials
from quantlens.workspace import Snapshot

Result = TypeVar("Result", covariant=True)


class Goal(Protocol[Result]):
    def fold(self) -> Fold:
        """The samples that recipes are fitted to, and those that judge them."""

    def costs(self, snapshot: Snapshot) -> Costs:
        """What a trial takes to run."""

    def pursue(self, trials: Trials, start: Recipe, progress: Progress) -> Result:
        """Propose recipes to `trials` until the best is known."""


def search(
    start: Recipe,
    goal: Goal[Result],
    progress: Progress,
    on_point: Callable[[Point], None] | None = None,
) -> Result:
    with Runner(progress.silenced()) as runner:
        trials = Trials(goal.fold(), goal.costs, runner, on_point)
        return goal.pursue(trials, start, progress)
