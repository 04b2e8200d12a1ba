"""Tensors that are quantized but ruined, or whose operator does not suit the target."""

from collections.abc import Iterator

import numpy as np

from quantlens.calibrate import TensorStats
from quantlens.explain import hand_tuning
from quantlens.explain.causes import Step
from quantlens.graph import TensorId
from quantlens.graph.ranges import Range
from quantlens.plan import Decision, Status
from quantlens.reasons import Reason, findings, precision, ranges, weights
from quantlens.workspace import Snapshot
from quantlens.workspace.unsupported import unsupported

_NOTED_BY_THE_PLAN = (
    ranges.FORCED_TO_ONE_SCALE,
    ranges.DEAD,
    ranges.POWER_OF_TWO_CLAMPED,
    precision.COARSE_FOR_ITS_READERS,
)
_FEW_LEVELS = 16  # Four bits' worth.
# The share of values at each end that may be outliers, and how far they must stretch the range.
# The second is for small sets, where one bad sample is a large share.
_OUTLIER_TESTS = ((0.002, 8), (0.02, 24))


class Flag(Step):
    """A problem with one quantized tensor. It is a `Step` with no causes."""

    @property
    def tensor(self) -> TensorId:
        return self.tensors[0]


def find_flags(snapshot: Snapshot) -> dict[TensorId, tuple[Flag, ...]]:
    return {id: flags for id in snapshot.plan.tensors if (flags := flags_of(snapshot, id))}


def flags_of(snapshot: Snapshot, id: TensorId) -> tuple[Flag, ...]:
    return tuple(Flag(snapshot, (id,), each, ()) for each in _findings(snapshot, id))


def _findings(snapshot: Snapshot, id: TensorId) -> Iterator[Reason]:
    yield from (each.reason for each in unsupported(snapshot).by_tensor.get(id, ()))
    decision = snapshot.decision(id)
    if decision.status is not Status.QUANTIZED or decision.range is None:
        return
    causes = {reason.cause for reason in decision.reasons}
    yield from (reason for reason in decision.reasons if reason.cause in _NOTED_BY_THE_PLAN)
    if weights.PER_TENSOR in causes:
        yield from _narrow_channels(snapshot, id, decision)
    stats = (snapshot.stats or {}).get(id)
    # A filler is meant to saturate, and a fixed range is the function's own.
    if stats and ranges.SATURATED not in causes and not hand_tuning.range_lock(snapshot, id):
        yield from _few_levels(decision, stats)
        if hand_tuning.leader(snapshot, id) == id and ranges.BY_HAND not in causes:
            yield from _outliers(decision, stats)


def _few_levels(decision: Decision, stats: TensorStats) -> Iterator[Reason]:
    params, (low, high) = decision.encoding.params, stats.finite_range
    assert params is not None
    levels, all_levels = hand_tuning.levels_used(stats, decision.encoding)
    if low < high and levels < _FEW_LEVELS:
        yield findings.FEW_LEVELS(
            low=low, high=high, scale=params.largest_scale, levels=levels, all_levels=all_levels
        )


def _outliers(decision: Decision, stats: TensorStats) -> Iterator[Reason]:
    assert decision.encoding.params is not None
    if stats.histogram.count_beyond(stats.finite_range.span / 8) > 0.05 * stats.count + stats.nans:
        return  # Too many are far out for any test below, and this is quick to tell.
    # Zeros are exact at any scale, so a sparse tensor is judged by its other values.
    lows, highs, counts = stats.histogram.bins
    others = int(counts[(lows != 0) | (highs != 0)].sum())
    whole, scale = stats.finite_range, decision.encoding.params.largest_scale
    for share, stretch in _OUTLIER_TESTS:
        if share * others < 2:
            continue  # Too few values to tell.
        bulk = hand_tuning.percentile_range(stats, 100 * (1 - share * others / stats.count))
        levels = round(bulk.span / scale) + 1
        if bulk.span * stretch < whole.span and levels <= 2 * _FEW_LEVELS:
            yield findings.OUTLIER(
                low=whole.low,
                high=whole.high,
                bulk_low=bulk.low,
                bulk_high=bulk.high,
                share=min(1 - stats.count_outside(bulk) / stats.count, 0.999),
                levels=levels,
                all_levels=hand_tuning.levels_used(stats, decision.encoding)[1],
            )
            return


def bulk_of(flag: Flag) -> Range:
    """The range of an outlier flag's other values."""
    return Range(float(flag.reason.facts["bulk_low"]), float(flag.reason.facts["bulk_high"]))


def _narrow_channels(snapshot: Snapshot, id: TensorId, decision: Decision) -> Iterator[Reason]:
    extremes, params = hand_tuning.channel_extremes(snapshot, id), decision.encoding.params
    if extremes is None or params is None or decision.encoding.dtype == "int4":
        return
    (lows, highs), scale = extremes, params.largest_scale
    levels = np.round(highs / scale) - np.round(lows / scale) + 1
    alive = highs > lows
    narrow = int((levels[alive] < _FEW_LEVELS).sum())
    if narrow * 2 > alive.sum():
        yield findings.FEW_LEVELS_A_CHANNEL(
            narrow=narrow, channels=levels.size, levels=_FEW_LEVELS - 1
        )
