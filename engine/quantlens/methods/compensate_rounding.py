"""Rounding that makes up for its errors, after Frantar et al., "GPTQ", 2022."""

import math

import numpy as np

from quantlens.graph import Array
from quantlens.methods.base import Stage, Trial
from quantlens.methods.weights.fitter import WeightMethod
from quantlens.methods.weights.problem import LayerProblem, nearest
from quantlens.reasons.accuracy import COMPENSATED

_COLUMNS_AT_ONCE = 128


class CompensateRounding(WeightMethod):
    setting = "compensate_rounding"
    trials = (
        Trial({"compensate_rounding": True}, Stage.FITTING, only_for_best=True, conditions={}),
    )

    def prepare(self, problem: LayerProblem) -> None:
        compensator = Compensator(problem.covariance)
        problem.rounder, problem.importance = compensator.round, compensator.importance

    def round(self, problem: LayerProblem) -> None:
        plain = nearest(problem.weights, problem.scales, problem.grid.limits)
        before, after = (
            float(problem.errors(each * problem.scales).sum()) + 1e-30
            for each in (plain, problem.steps)
        )
        problem.reasons.append(COMPENSATED(gain=10 * math.log10(before / after)))


class Compensator:
    """Rounds one input at a time, the most energetic first, moving the rest to make up for it."""

    def __init__(self, covariance: Array) -> None:
        energy = np.diagonal(covariance, axis1=1, axis2=2)
        self._order = np.argsort(-energy, axis=1, kind="stable")[:, None, :]
        ordered = np.take_along_axis(
            np.take_along_axis(covariance, self._order, 2), self._order.mT, 1
        )
        # With the covariance as U @ U.T, U upper, input j owes U[i, j] / U[j, j] of i's error.
        upper = np.linalg.cholesky(ordered[:, ::-1, ::-1])[:, ::-1, ::-1]
        self._owed = _per_diagonal(upper)
        # The energy of each input that those rounded after it cannot stand in for.
        left = np.square(np.diagonal(upper, axis1=1, axis2=2))
        self.importance = np.take_along_axis(left, np.argsort(self._order[:, 0], axis=1), 1)
        self._pull = _per_diagonal(ordered)

    def round(self, weights: Array, scales: Array, limits: tuple[int, int]) -> Array:
        """Like `nearest`."""
        exact, scales = (
            np.ascontiguousarray(np.take_along_axis(each, self._order, 2).mT)
            for each in (weights, scales)
        )
        errors = np.zeros_like(exact)
        # In a second sweep, each input is rounded again given the errors of all the others.
        for shares in self._owed, self._pull:
            for start in range(0, exact.shape[1], _COLUMNS_AT_ONCE):
                block = slice(start, start + _COLUMNS_AT_ONCE)
                own, near = errors[:, block], shares[:, block, block]
                targets = exact[:, block] + shares[:, block] @ errors - near @ own
                for row in range(own.shape[1]):
                    target, scale = (
                        targets[:, row] + (near[:, row, None] @ own)[:, 0],
                        scales[:, start + row],
                    )
                    own[:, row] = exact[:, start + row] - nearest(target, scale, limits) * scale
        steps = np.rint((exact - errors) / scales).mT
        return np.take_along_axis(steps, np.argsort(self._order, axis=2), 2)


def _per_diagonal(matrices: Array) -> Array:
    """Row j holds column j over its diagonal entry, which is itself left out."""
    shares = np.ascontiguousarray(matrices.mT, np.float32)
    indices = np.arange(shares.shape[1])
    shares /= shares[:, indices, indices][:, :, None]
    shares[:, indices, indices] = 0
    return shares


METHOD = CompensateRounding()
