"""Clip each channel's weights where a finer step gains more than the clipping loses."""

import numpy as np

from quantlens.methods.weights.blocks import refit_block_scales, search_block_scales
from quantlens.methods.weights.fitter import WeightMethod
from quantlens.methods.weights.problem import LayerProblem
from quantlens.reasons.accuracy import CLIPPING_SEARCHED

_LEAST_SHARE_8, _LEAST_SHARE_4 = 0.9, 0.55  # Of the extremes, at 8 bits and at 4.
_TRIALS, _SEARCH_BUDGET = (4, 16), 1 << 31  # Small layers get more trials for these products.


class SearchClipping(WeightMethod):
    setting = "search_clipping"

    def round(self, problem: LayerProblem) -> None:
        before = problem.grid.scale
        (self._round_blocks if problem.grid.has_blocks else self._round_rows)(problem)
        problem.reasons.append(CLIPPING_SEARCHED(kept=float(np.mean(problem.grid.scale / before))))

    def _round_blocks(self, problem: LayerProblem) -> None:
        weights = problem.weights
        problem.grid = search_block_scales(weights, problem.grid, problem.importance)
        problem.grid = refit_block_scales(
            weights, problem.steps, problem.grid, problem.covariance32
        )

    def _round_rows(self, problem: LayerProblem) -> None:
        """Round with several clippings at once, and keep the best for each output."""
        weights, grid = problem.weights, problem.grid
        trials = int(np.clip(_SEARCH_BUDGET // (weights.size * weights.shape[2]), *_TRIALS))
        least_share = _LEAST_SHARE_4 if grid.planned.dtype == "int4" else _LEAST_SHARE_8
        shrinks = np.linspace(1, least_share, trials)
        scales = [grid.shrunk(shrink).scales_of(weights.shape) for shrink in shrinks]
        stacked = problem.rounder(
            np.tile(weights, (1, trials, 1)), np.concatenate(scales, axis=1), grid.limits
        )

        factors, best, least = np.array(1.0), np.zeros_like(weights), np.array(np.inf)
        pulled = weights @ problem.covariance32
        for shrink, scale, steps in zip(
            shrinks, scales, np.split(stacked, trials, axis=1), strict=True
        ):
            rounded = steps * scale
            # Clipping weakens an output, and layer upon layer that adds up: restore its gain.
            wanted, got = (
                grid.by_scale(np.sum(pulled * each, 2, keepdims=True))
                for each in (weights, rounded)
            )
            gain = np.clip(np.divide(wanted, got, out=np.ones_like(got), where=got > 0), 0.8, 1.25)
            errors = grid.by_scale(problem.errors(rounded * gain))
            better = errors < least
            factors = np.where(better, shrink * gain, factors)
            best, least = np.where(better, steps, best), np.minimum(errors, least)
        problem.grid, problem.steps = grid.shrunk(factors), best


METHOD = SearchClipping()
