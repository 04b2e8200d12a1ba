"""Overlap, non-maximum suppression and average precision."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from quantlens.graph import Array

IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
_HIT, _MISS, _IGNORED = 1, 0, -1


class Matches(NamedTuple):
    """One image's part in the average precision."""

    scores: Array  # Of what was found.
    outcomes: Array  # For each of those and each IoU threshold: a hit, a miss, or ignored.
    wanted: int


def intersections(a: Array, b: Array) -> Array:
    across = np.minimum(a[:, None, 2], b[:, 2]) - np.maximum(a[:, None, 0], b[:, 0])
    down = np.minimum(a[:, None, 3], b[:, 3]) - np.maximum(a[:, None, 1], b[:, 1])
    return np.asarray(np.maximum(across, 0) * np.maximum(down, 0))


def areas(corners: Array) -> Array:
    return np.asarray(np.maximum(corners[:, 2:] - corners[:, :2], 0).prod(-1))


def overlaps(a: Array, b: Array) -> Array:
    """The IoU of each pair. A box with no area still matches itself."""
    shared = intersections(a, b)
    union = areas(a)[:, None] + areas(b) - shared
    if (union > 0).all():
        return np.asarray(shared / union)
    are_equal = (a[:, None] == b).all(-1)
    return np.where(are_equal, 1.0, shared / np.maximum(union, 1e-30))


def suppress(corners: Array, classes: Array, most_overlap: float) -> list[int]:
    """Which boxes, given best first, are left by non-maximum suppression within each class."""
    close = (overlaps(corners, corners) > most_overlap) & (classes[:, None] == classes)
    is_gone = np.zeros(len(corners), bool)
    kept = []
    for at in range(len(corners)):
        if not is_gone[at]:
            kept.append(at)
            is_gone |= close[at]
    return kept


def match(scores: Array, fits: Array, excuses: Array | None = None) -> Matches:
    """Give each found box, best first, the wanted box that it fits best and none has taken.

    `fits` has the IoU of each found box with each wanted one. A box that takes none is ignored,
    and not a miss, at the thresholds that its excuse reaches.
    """
    outcomes = np.full((len(scores), len(IOU_THRESHOLDS)), _MISS, np.int8)
    if excuses is not None:
        outcomes[excuses[:, None] >= IOU_THRESHOLDS] = _IGNORED
    is_free = np.ones((len(IOU_THRESHOLDS), fits.shape[1]), bool)
    for at in np.flatnonzero(fits.max(-1, initial=0) >= IOU_THRESHOLDS[0]):
        offers = is_free * fits[at]
        is_hit = offers.max(-1) >= IOU_THRESHOLDS
        is_free[is_hit, offers.argmax(-1)[is_hit]] = False
        outcomes[at, is_hit] = _HIT
    return Matches(scores.astype(np.float32), outcomes, fits.shape[1])


def average_precision(images: Sequence[Matches]) -> float | None:
    """Averaged over the IoU thresholds, with all classes in one ranking. None if none is wanted."""
    if not (wanted := sum(each.wanted for each in images)):
        return None
    order = np.argsort(-np.concatenate([each.scores for each in images]), kind="stable")
    outcomes = np.concatenate([each.outcomes for each in images])[order]
    hits = outcomes == _HIT
    precision = hits.cumsum(0) / np.maximum((outcomes != _IGNORED).cumsum(0), 1)
    best_later = np.maximum.accumulate(precision[::-1])[::-1]
    return float((best_later * hits).sum() / (wanted * len(IOU_THRESHOLDS)))


def recall(images: Sequence[Matches], least: float) -> float:
    """The share of wanted boxes that are found with this score, at the lowest IoU threshold."""
    hits = sum(int(np.sum(each.outcomes[each.scores >= least, 0] == _HIT)) for each in images)
    return hits / sum(each.wanted for each in images)
