"""Choosing the scale of each block of 4-bit weights."""

import numpy as np

from quantlens.graph import Array
from quantlens.methods.weights.grid import Grid
from quantlens.methods.weights.problem import nearest

_SHRINKS = np.linspace(1.05, 0.7, 8)  # Of the scale that just reaches a block's extremes.
_VALUES_AT_ONCE = 1 << 16  # So that the work on them stays in the cache.


def search_block_scales(weights: Array, grid: Grid, importance: Array) -> Grid:
    """The scales that give the least rounding error, weighing each input by its importance."""
    grid = grid.covering(weights)
    blocks = weights.reshape(*grid.scale.shape[1:], grid.block)
    importance = importance.astype(np.float32).reshape(-1, grid.block)
    chosen, rows_at_once = np.empty_like(grid.scale[0]), _VALUES_AT_ONCE // weights.shape[2] + 1
    for start in range(0, len(blocks), rows_at_once):
        rows, errors = slice(start, start + rows_at_once), []
        steps = blocks[rows] / grid.scale[0, rows, :, None]
        for shrink in _SHRINKS.tolist():
            exact = steps / shrink
            exact -= nearest(exact, np.ones((), np.float32), grid.limits)
            errors.append(np.einsum("rbi,rbi,bi->rb", exact, exact, importance) * shrink**2)
        chosen[rows] = _SHRINKS[np.argmin(errors, axis=0)]
    return grid.shrunk(chosen[None])


def refit_block_scales(weights: Array, steps: Array, grid: Grid, covariance: Array) -> Grid:
    """With the integers fixed, move each scale in turn to where the layer's error is least."""
    rounded = steps[0] * grid.scales_of(weights.shape)[0]
    errors, factors = weights[0] - rounded, np.ones_like(grid.scale)
    for index in range(factors.shape[2]):
        block = slice(index * grid.block, (index + 1) * grid.block)
        own = rounded[:, block]
        pull = np.einsum("ri,ri->r", errors @ covariance[0, :, block], own)
        energy = np.einsum("ri,ri->r", own @ covariance[0, block, block], own)
        change = np.divide(pull, energy, out=np.zeros_like(pull), where=energy > 0).clip(-0.2, 0.2)
        errors[:, block] -= own * change[:, None]
        factors[0, :, index] += change
    return grid.shrunk(factors)
