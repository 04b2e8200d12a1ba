"""Fitting one layer's integer weights to the inputs that it really gets."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from quantlens.graph import Array, Encoding
from quantlens.ops.linear import Linear
from quantlens.plan.refinements import LayerFit
from quantlens.reasons import accuracy as why
from quantlens.refine.compensate import Compensator, nearest
from quantlens.refine.grid import Grid
from quantlens.refine.moments import Moments, moments

# The covariance's diagonal is raised by this share of its mean, and more where patches are few.
_DAMPING, _SCARCITY_DAMPING = 0.003, 0.1
_LEAST_SHARE = (0.9, 0.55)  # Of the extremes, at 8 bits and at 4.
_TRIALS, _SEARCH_BUDGET = (4, 16), 1 << 31  # Small layers get more trials for these products.

# From weights, the scale of each and the limits, to whole steps.
Rounder = Callable[[Array, Array, tuple[int, int]], Array]


@dataclass(frozen=True)
class LayerJob:
    linear: Linear
    weights: Array
    planned: Encoding
    has_bias: bool  # Or can be given one.
    refit: bool
    search_clipping: bool
    compensate: bool


def fit_layer(
    job: LayerJob, exact: Sequence[Array], noisy: Sequence[Array], shortcut: Sequence[Array] | None
) -> LayerFit | None:
    original = job.linear.matrices(job.weights)
    seen = moments(job.linear, original, exact, noisy, shortcut, centred=job.has_bias)
    if not all(np.isfinite(each).all() for each in seen):
        return None
    damped = _damped(seen)
    weights, grid, reasons = original.astype(np.float64), Grid.of(job.planned, original.shape), []

    if job.refit:
        # Ridge regression, pulling towards the model's own weights.
        change = np.linalg.solve(damped, seen.drift_covariance.mT).mT
        weights += change
        grid = grid.covering(weights)
        reasons.append(
            why.REFITTED(moved=float(np.linalg.norm(change) / (np.linalg.norm(original) or 1)))
        )
    weights, covariance = weights.astype(np.float32), damped.astype(np.float32)
    rounder: Rounder = Compensator(damped).round if job.compensate else nearest
    if job.search_clipping:
        whole = grid
        grid, steps = _searched(weights, covariance, grid, rounder)
        reasons.append(why.CLIPPING_SEARCHED(kept=float(np.mean(grid.scale / whole.scale))))
    else:
        steps = rounder(weights, grid.scales_of(weights.shape), grid.limits)
    scales = grid.scales_of(steps.shape)
    rounded = steps * scales
    if job.compensate:
        plain = nearest(weights, scales, grid.limits) * scales
        before, after = (
            float(_errors(weights - each, covariance).sum()) + 1e-30 for each in (plain, rounded)
        )
        reasons.append(why.COMPENSATED(gain=10 * math.log10(before / after)))

    shift = np.einsum("god,gd->go", original - rounded, seen.mean) + seen.drift_mean * job.refit
    stored = np.ascontiguousarray(job.linear.weights(grid.stored(steps)))
    return LayerFit(
        grid.encoding, stored, shift.reshape(-1) if job.has_bias else None, tuple(reasons)
    )


def _damped(seen: Moments) -> Array:
    inputs = seen.mean.shape[1]
    energy = np.trace(seen.covariance, axis1=1, axis2=2) / inputs
    damping = np.where(energy > 0, energy, 1) * (
        _DAMPING + _SCARCITY_DAMPING * inputs / seen.patches
    )
    damped = seen.covariance.copy()
    damped[:, range(inputs), range(inputs)] += damping[:, None]
    return damped


def _errors(differences: Array, covariance: Array) -> Array:
    """The mean squared error of each output, as groups × outputs × 1."""
    return np.asarray(np.sum(differences @ covariance * differences, axis=2, keepdims=True))


def _searched(
    weights: Array, covariance: Array, grid: Grid, rounder: Rounder
) -> tuple[Grid, Array]:
    """Round with several clippings at once, and keep the best for each output."""
    trials = int(np.clip(_SEARCH_BUDGET // (weights.size * weights.shape[2]), *_TRIALS))
    shrinks = np.linspace(1, _LEAST_SHARE[grid.planned.dtype == "int4"], trials)
    scales = [grid.shrunk(shrink).scales_of(weights.shape) for shrink in shrinks]
    stacked = rounder(np.tile(weights, (1, trials, 1)), np.concatenate(scales, axis=1), grid.limits)

    best_factors, best_steps, least = np.array(1.0), np.zeros_like(weights), np.array(np.inf)
    pulled = weights @ covariance
    for shrink, scale, steps in zip(
        shrinks, scales, np.split(stacked, trials, axis=1), strict=True
    ):
        rounded = steps * scale
        # Clipping weakens an output, and layer upon layer that adds up: restore its gain.
        wanted, got = (
            grid.by_scale(np.sum(pulled * each, 2, keepdims=True)) for each in (weights, rounded)
        )
        gain = np.clip(np.divide(wanted, got, out=np.ones_like(got), where=got > 0), 0.8, 1.25)
        errors = grid.by_scale(_errors(weights - rounded * gain, covariance))
        better = errors < least
        best_factors = np.where(better, shrink * gain, best_factors)
        best_steps, least = np.where(better, steps, best_steps), np.minimum(errors, least)
    return grid.shrunk(best_factors), best_steps
