"""The search itself: a goal proposes recipes, and the judge scores them on held-out samples."""

from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar

from quantlens._util.progress import Progress
from quantlens.metrics import Runner
from quantlens.recipe import Recipe
from quantlens.search.trials import Fold, Point, Trials
from quantlens.workspace import Workspace

Result = TypeVar("Result", covariant=True)


class Goal(Protocol[Result]):
    def folds(self, workspace: Workspace, start: Recipe) -> Sequence[Fold]:
        """Split the samples into those that recipes are fitted to, and those that judge them."""

    def pursue(self, trials: Trials, start: Recipe, progress: Progress) -> Result:
        """Propose recipes to `trials` until the best is known."""


def search(
    workspace: Workspace,
    start: Recipe,
    goal: Goal[Result],
    progress: Progress,
    on_point: Callable[[Point], None] | None = None,
) -> Result:
    with Runner(progress.silenced()) as runner:
        trials = Trials(goal.folds(workspace, start), runner, on_point)
        return goal.pursue(trials, start, progress)
