"""Fit each layer so that the inputs which it gets once quantized make its float outputs."""

import numpy as np

from quantlens.methods.base import Stage, Trial
from quantlens.methods.weights.fitter import WeightMethod
from quantlens.methods.weights.problem import LayerProblem
from quantlens.reasons.accuracy import REFITTED
from quantlens.recipe import Recipe

_TOGETHER = ("refit_weights", "search_clipping", "compensate_rounding")


def _has_blocks(recipe: Recipe) -> bool:
    return any(recipe.values_of("block_size"))


class RefitWeights(WeightMethod):
    setting = "refit_weights"
    # They cost little more together than one does alone.
    trials = (
        Trial(
            dict.fromkeys(_TOGETHER, True),
            Stage.FITTING,
            conditions={},
            suits=lambda source, recipe: not _has_blocks(recipe),
        ),
        Trial(
            dict.fromkeys((*_TOGETHER, "search_table_scales"), True),
            Stage.FITTING,
            conditions={},
            suits=lambda source, recipe: _has_blocks(recipe),
        ),
    )
    moves_weights = True

    def prepare(self, problem: LayerProblem) -> None:
        # Ridge regression, pulling towards the model's own weights.
        change = np.linalg.solve(problem.covariance, problem.seen.drift_covariance.mT).mT
        weights = problem.original.astype(np.float64)
        weights += change
        problem.weights, problem.grid = weights.astype(np.float32), problem.grid.covering(weights)
        problem.mean_drift = problem.seen.drift_mean
        moved = np.linalg.norm(change) / (np.linalg.norm(problem.original) or 1)
        problem.reasons.append(REFITTED(moved=float(moved)))


METHOD = RefitWeights()
