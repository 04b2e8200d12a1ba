"""Choosing the range before a softmax by the error of its probabilities."""

from collections.abc import Callable, Sequence

import numpy as np

from quantlens.graph import Array, Operator, TensorId
from quantlens.graph.ranges import LIMITS, Range
from quantlens.graph.values import softmax
from quantlens.methods.base import Method, Needs, Stage, Trial
from quantlens.methods.layerwise import Visit
from quantlens.methods.layerwise.activations import Activations
from quantlens.ops import spec_for
from quantlens.plan import Plan
from quantlens.plan.refinements import Refinements
from quantlens.reasons.accuracy import LOGITS
from quantlens.reasons.ranges import SATURATED
from quantlens.recipe import Selection

_MOST_VALUES = 1 << 17
_SHARES = np.linspace(1, 0, 32).tolist()
# Other samples will peak lower or higher than these, so each row is also tried shifted by these
# shares of the spread of the rows' peaks.
_SHIFTS = (-0.5, 0.0, 0.5)


class SoftmaxRanges(Method):
    setting, needs = "softmax_ranges", Needs.SAMPLES
    trials = (Trial({"softmax_ranges": True}, Stage.FITTING, only_for_best=True),)

    def __init__(self) -> None:
        self.visitor = self

    def applies_to(self, plan: Plan, selection: Selection, operator: Operator) -> bool:
        """Whether this is a softmax, and nothing else sees its input, through any reshaping."""
        if operator.kind != "SOFTMAX" or not plan.operators[operator.id].is_integer:
            return False
        id = str(operator.inputs[0])
        if any(reason.cause is SATURATED for reason in plan.tensors[id].reasons):
            return False
        while len(plan.graph.uses(id)) == 1:
            writer = plan.graph.writers.get(id)
            if writer is None or not spec_for(writer).same_scale:
                return True
            if not spec_for(writer).shares_memory:
                break
            id = str(writer.inputs[0])
        return False

    def visit(self, visit: Visit) -> Refinements:
        softmax, logits = visit.operator, visit.operator.use(0)
        lowest, highest = LIMITS[visit.plan.as_read(logits).dtype]
        range = visit.in_child(
            _held_range, logits.tensor, softmax.option("beta", 1.0), highest - lowest
        )
        if range is None:
            return Refinements()
        reason = LOGITS(operator=softmax.label, low=range.low, high=range.high)
        return Refinements(logit_ranges={logits.tensor: (range, reason)})


def _held_range(held: Activations, id: TensorId, beta: float, levels: int) -> Range | None:
    return logit_range(held.exact[id], beta, levels)


def logit_range(samples: Sequence[Array], beta: float, levels: int) -> Range | None:
    """None unless a range chosen on half of the samples beats min/max on the other half."""
    if len(samples) < 2 or len({sample.shape[-1] for sample in samples}) > 1:
        return None
    halves = _rows(samples[::2]), _rows(samples[1::2])
    rows = np.concatenate(halves)
    if not np.isfinite(rows).all() or rows.min() == rows.max():
        return None
    gain = 0.0
    for fitted, held_out in halves, halves[::-1]:
        error = _error_on(held_out, beta, levels)
        gain += error(_extremes(fitted)) - error(_best(fitted, beta, levels))
    best = _best(rows, beta, levels)
    return best if gain > 0 and best.span else None


def _rows(samples: Sequence[Array]) -> Array:
    rows = np.concatenate([sample.reshape(-1, sample.shape[-1]) for sample in samples])
    return rows[:: -(-rows.size // _MOST_VALUES)]


def _extremes(rows: Array) -> Range:
    return Range(min(float(rows.min()), 0), max(float(rows.max()), 0))


def _best(rows: Array, beta: float, levels: int) -> Range:
    shifted = np.concatenate([rows + shift * rows.max(1).std() for shift in _SHIFTS])
    error, (low, high) = _error_on(shifted, beta, levels), _extremes(rows)
    low = min((Range(low * share, high) for share in _SHARES), key=error).low
    return min((Range(low, high * share) for share in _SHARES), key=error)


def _error_on(rows: Array, beta: float, levels: int) -> Callable[[Range], float]:
    """Clipping is applied, and rounding taken as noise, so that no lucky grid is chosen."""
    exact = softmax(beta * rows)
    squares = np.square(exact)
    # What an independent error of 1 in each logit adds to the probabilities' squared error.
    sensitivity = beta**2 * float(np.sum(squares * (1 - 2 * exact + squares.sum(1, keepdims=True))))

    def error(range: Range) -> float:
        clipping = float(np.square(softmax(beta * np.clip(rows, *range)) - exact).sum())
        return clipping + sensitivity * (range.span / levels) ** 2 / 12

    return error


METHOD = SoftmaxRanges()
