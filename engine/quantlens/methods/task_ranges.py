"""Choose each range for the least loss in the model's task, weighing values by their gradients."""

import math
from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from quantlens.calibrate import TensorStats
from quantlens.calibrate.sensitivity import Sensitivity
from quantlens.calibrate.sensitivity.values import CLIPPING_FACTOR
from quantlens.graph import Array, TensorId
from quantlens.graph.ranges import LIMITS, Range
from quantlens.methods.base import Method, Needs, Trial
from quantlens.ops.table import moved_from
from quantlens.plan.draft import Draft, TensorRange
from quantlens.plan.known_ranges import is_plainly_measured, tensor_range
from quantlens.reasons.accuracy import FOR_THE_TASK
from quantlens.recipe import INTEGER_MODES

_SHRINKS = np.geomspace(1, 1 / 4096, 145)
_EXTENSIONS = np.linspace(8, 0.25, 32)  # In units of the tail's decay.
_TAIL_VALUES = 16
_FEW_VALUES = 8  # A tensor of flags or of a mask has no more distinct ones.


class TaskRanges(Method):
    setting, needs = "task_ranges", Needs.SENSITIVITY
    trials = (Trial({"task_ranges": True}),)

    def choose_ranges(self, draft: Draft) -> Mapping[TensorId, TensorRange]:
        graph, stats, ranges = draft.graph, draft.stats or {}, draft.ranges
        chosen: dict[TensorId, TensorRange] = {}
        known = draft.sensitivities.tensors if draft.sensitivities else {}
        in_order = (*graph.tensors.keys() - graph.writers.keys(), *graph.writers)
        for id in (id for id in in_order if id in known and id in ranges):
            settings = [draft.selection.settings(op) for op in graph.owners(id)]
            if not (
                settings
                and settings[0].task_ranges
                and is_plainly_measured(graph.tensors[id], ranges[id], stats)
            ):
                continue
            dtype = INTEGER_MODES.get(settings[0].mode, "int8")
            best = best_range(stats[id], known[id], dtype)
            # What only moves values shares their scale, and must not widen it again.
            if (source := moved_from(graph, id)) in chosen:
                whole = chosen[source].range
                best = (
                    Range(max(best.low, whole.low), min(best.high, whole.high)) if best else whole
                )
            if best:
                seen = {"seen_low": stats[id].range.low, "seen_high": stats[id].range.high}
                chosen[id] = tensor_range(FOR_THE_TASK, best, (), **seen)
        return chosen


@lru_cache(maxsize=1 << 14)
def best_range(stats: TensorStats, sensitivity: Sensitivity, dtype: str) -> Range | None:
    """None where the measured range is as good."""
    if not sensitivity.total or stats.histogram.keys.size <= _FEW_VALUES:
        return None
    lows, low_losses = _side(stats, sensitivity, -1)
    highs, high_losses = _side(stats, sensitivity, +1)
    lowest, highest = LIMITS[dtype]
    spans = 2 * np.maximum.outer(-lows, highs) if dtype == "int16" else np.add.outer(-lows, highs)
    losses = sensitivity.rounding_loss(spans / (highest - lowest)) + np.add.outer(
        low_losses, high_losses
    )
    low, high = np.unravel_index(losses.argmin(), losses.shape)
    return Range(float(lows[low]), float(highs[high]))


def _side(stats: TensorStats, sensitivity: Sensitivity, sign: int) -> tuple[Array, Array]:
    """The bounds to try on one side of 0, and the loss from clipping at each.

    Other samples will reach further than these did. Their excess is taken to decay as the
    outermost values do, so with few values the best bound lies beyond the measured one.
    """
    extreme = stats.range.high if sign > 0 else -stats.range.low
    if extreme <= 0:
        return np.zeros(1), np.zeros(1)
    tail = min(_TAIL_VALUES, stats.count // 8) + 2
    share = tail / (stats.count + 2)
    start = max(sign * stats.quantile(1 - share if sign > 0 else share), 0.0)
    # A bin is 1/128 of its value wide, so a bounded tensor seems to have a tail of that much.
    decay = max(extreme * (1 - 2.0**-7) - start, 0.0) / math.log(tail)
    bounds = np.concatenate([extreme + decay * _EXTENSIONS if decay else [], extreme * _SHRINKS])

    sizes = np.minimum(sign * sensitivity.values, extreme)
    seen = np.square(np.maximum(sizes - bounds[:, None], 0)) @ sensitivity.weights
    # One of as many new values is expected beyond the extreme, with the weight of those near it.
    weight = sensitivity.weights[sizes >= start].sum() / max(
        stats.count_outside(_inside(sign, start)), tail
    )
    short = np.maximum(extreme - bounds, 0)
    unseen = (
        short**2
        + 2 * short * decay
        + 2 * decay**2 * np.exp(-np.maximum(bounds - extreme, 0) / (decay or 1))
    )
    return sign * bounds, CLIPPING_FACTOR * (seen + weight * unseen)


def _inside(sign: int, bound: float) -> Range:
    return Range(-math.inf, bound) if sign > 0 else Range(-bound, math.inf)


METHOD = TaskRanges()
