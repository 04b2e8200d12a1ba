"""Whether a step of the search helps, by more than chance."""

import math

import numpy as np

from quantlens.graph import Array
from quantlens.search.trials import Point

_LEAST_GAIN = 0.01  # In the logarithm of the error.
_LEAST_RISE, _LEAST_FALL = 1.0, 0.5  # In points of agreement.
_NO_ERROR = 1e-15


def helps(before: Point, after: Point, unseen: slice, is_fitted: bool) -> bool:
    """`unseen` picks the samples that nothing was fitted to."""
    # A sample can lose no more than all of its task, so one far-off sample must not decide.
    losses = [np.sqrt(each.comparison.losses + _NO_ERROR) for each in (before, after)]
    gain, doubt = gain_between(*losses)
    held_out = [each[unseen] for each in losses]
    unseen_gain, unseen_doubt = gain_between(*held_out) if held_out[0].size else (gain, 0)
    rise, rise_doubt = _rise_in_agreement(before, after)
    if is_fitted:
        return unseen_gain > _LEAST_GAIN and rise >= -_LEAST_FALL
    # One measure must show a gain, and no other may speak against it.
    is_gain = (
        gain > max(_LEAST_GAIN, doubt)
        or unseen_gain > max(_LEAST_GAIN, unseen_doubt)
        or rise > _LEAST_RISE + rise_doubt
    )
    return is_gain and gain > -doubt and unseen_gain > -unseen_doubt


def gain_between(before: Array, after: Array) -> tuple[float, float]:
    """The logarithm of the ratio of the losses, and its standard error."""
    spread = np.std(before / before.mean() - after / after.mean())
    return float(np.log(before.sum() / after.sum())), float(spread) / math.sqrt(before.size)


def _rise_in_agreement(before: Point, after: Point) -> tuple[float, float]:
    """With its standard error. A count of whole samples is too coarse to show one."""
    verdict = after.comparison.verdict
    if not verdict or verdict.task.counts_whole_samples:
        return 0, 0
    return (after.agreement or 0) - (before.agreement or 0), verdict.uncertainty or 0
