"""The goal of effort=best: turning on each accuracy method that helps."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from quantlens._util.errors import JobError
from quantlens._util.progress import Progress
from quantlens.data import Subset, spread_indices
from quantlens.graph import Array
from quantlens.methods import METHODS
from quantlens.methods.base import Trial
from quantlens.metrics import Judge
from quantlens.recipe import SETTINGS, Recipe
from quantlens.recipe.feedback import is_stream
from quantlens.search.run import search
from quantlens.search.trials import Fold, Trials
from quantlens.workspace import Choice, Measure, Snapshot, Workspace

_LEAST_SAMPLES, _MOST_SAMPLES = 8, 192
_FOLDS = 3
# A model with no more than this is quick enough for each fold to be held out in turn.
_FEW_OPERATORS, _FEW_VALUES = 200, 1 << 21
_NO_ERROR = 1e-15
# Tried in this order, each on top of those that were kept.
_TRIALS = (Trial({"global_pool_to_mean": True}), *(each for m in METHODS for each in m.trials))


def searched_snapshot(
    workspace: Workspace,
    recipe: Recipe,
    progress: Progress | None = None,
    measure: Measure = "needed",
) -> Snapshot:
    """The snapshot to export: that of a recipe with whatever its `effort` chooses."""
    progress = progress or Progress()
    if workspace.choice(recipe) is None:
        workspace.keep_choice(recipe, _choose(workspace, recipe, progress))
    return workspace.snapshot(recipe, progress, measure)


def _choose(workspace: Workspace, recipe: Recipe, progress: Progress) -> Choice:
    workspace.snapshot(recipe, progress, refine=False)  # Measuring finds the samples that give NaN.
    if len(workspace.samples(recipe.settings)) < _LEAST_SAMPLES:
        needs = f"effort=best needs {_LEAST_SAMPLES} samples or more to judge its methods by"
        return Choice(warnings=(f"{needs}, so it acts as effort=fast.",))
    try:
        return Choice(search(workspace, recipe, _BestMethods(), progress))
    except _TrialFailed as failure:
        return Choice(warnings=(f"effort=best acts as fast, since a trial failed. {failure}",))


class _TrialFailed(JobError):
    pass


class _BestMethods:
    def folds(self, workspace: Workspace, start: Recipe) -> Sequence[Fold]:
        samples, settings = workspace.samples(start.settings), start.settings
        return [
            Fold(
                workspace.with_samples(settings, Subset(samples, fitting)),
                Judge(workspace.source, Subset(samples, held_out), settings, soften=True),
            )
            for fitting, held_out in _splits(workspace, start, len(samples))
        ]

    def pursue(self, trials: Trials, start: Recipe, progress: Progress) -> Mapping[str, Any]:
        kept: dict[str, Any] = {}
        untried: dict[str, Any] = {}
        start = start.with_settings({"effort": "fast", "strict": False})
        for done, trial in enumerate(_TRIALS):
            progress.report("Judging", done, len(_TRIALS))
            recipe = start.with_settings(kept)
            if trial.least_gain is None:
                untried |= trial.settings
            elif _can_act(trial, recipe):
                without = recipe.with_settings(trial.conditions)
                before, after = (
                    _losses(trials, each)
                    for each in (without, without.with_settings(trial.settings))
                )
                gain, uncertainty = gain_between(before, after)
                if gain > trial.least_gain * uncertainty:  # Both are 0 if it changed nothing.
                    kept |= trial.settings
        return kept | untried


def _splits(
    workspace: Workspace, start: Recipe, count: int
) -> Iterator[tuple[Sequence[int], Sequence[int]]]:
    """The indices of the samples to fit to, and of those to judge by."""
    source = workspace.source
    if is_stream(source, start.settings):
        stream = range(min(count, _MOST_SAMPLES))
        cut = len(stream) - len(stream) // _FOLDS
        yield stream[:cut], stream[cut:]
        return
    picked = spread_indices(count, _MOST_SAMPLES)
    values = sum(tensor.size for tensor in source.tensors.values())
    is_small = len(source.operators) <= _FEW_OPERATORS and values <= _FEW_VALUES
    for fold in range(_FOLDS if is_small else 1):
        yield [each for at, each in enumerate(picked) if at % _FOLDS != fold], picked[fold::_FOLDS]


def _can_act(trial: Trial, recipe: Recipe) -> bool:
    """Whether it has an effect in this recipe's modes, and is not set already."""
    return any(
        recipe.settings.get(key) == SETTINGS[key].default
        and not recipe.modes.isdisjoint(SETTINGS[key].modes)
        for key in trial.settings
    )


def _losses(trials: Trials, recipe: Recipe) -> Array:
    if (point := trials.run(recipe)) is None:
        raise _TrialFailed(trials.refusal)
    return point.comparison.losses + _NO_ERROR


def gain_between(before: Array, after: Array) -> tuple[float, float]:
    """The logarithm of the ratio of the losses, and its standard error."""
    spread = np.std(before / before.mean() - after / after.mean())
    return float(np.log(before.sum() / after.sum())), float(spread) / math.sqrt(before.size)
