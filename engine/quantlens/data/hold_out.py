"""Holding some samples back from calibration, so that they can judge the result."""

from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from quantlens.data.dataset import Samples, spread_indices
from quantlens.data.subset import Subset
from quantlens.graph import Array

LEAST_TO_SPLIT = 16
_MOST_HELD, _MOST_HELD_FRAMES = 256, 2048
_SAMPLES_A_RUN, _MOST_RUNS = 16, 16
_FINGERPRINT_VALUES = 1024
# Neighbours are near-duplicates if they are this much closer than samples from all over the data.
_NEAR = 0.3
_FURTHEST_MOVE = 64


class Split(NamedTuple):
    calibration: Samples
    held_out: Samples  # Empty if there are too few to spare.


def hold_out(samples: Samples, share: float, is_stream: bool, least: int = LEAST_TO_SPLIT) -> Split:
    """A stream loses its end. Other data loses short runs from all over, since it is often sorted.

    A run never begins or ends between near-duplicates, or between the frames of one recording.
    """
    count = len(samples)
    held = min(round(count * share), _MOST_HELD_FRAMES if is_stream else _MOST_HELD)
    if count < least or not held:
        return Split(samples, ())
    picked = set() if is_stream else _runs(samples, held)
    if not held / 2 <= len(picked) <= min(2 * held, count - count // 4):
        picked = set(range(count - held, count))
    rest = (index for index in range(count) if index not in picked)
    return Split(Subset(samples, rest), Subset(samples, sorted(picked)))


def _runs(samples: Samples, held: int) -> set[int]:
    count = len(samples)

    @cache
    def fingerprint(index: int) -> tuple[object, int, Array]:
        sample = samples[index]
        numbers = (each.ravel() for each in sample.inputs if each.dtype.kind in "biuf")
        values = np.concatenate(
            [[], *(each[:: each.size // _FINGERPRINT_VALUES | 1] for each in numbers)]
        )
        return sample.file or sample.name, sample.entry, np.nan_to_num(values, posinf=0, neginf=0)

    def distance(first: int, second: int) -> float:
        (_, entry, ours), (_, other_entry, theirs) = fingerprint(first), fingerprint(second)
        is_alike = entry == other_entry and ours.shape == theirs.shape
        return float(np.linalg.norm(ours - theirs)) if is_alike else np.inf

    far = [distance(*pair) for pair in pairwise(spread_indices(count, 9))]
    near = _NEAR * float(np.median([each for each in far if each < np.inf] or 0))

    def boundary(index: int) -> int:
        """The first place from here on at which the samples can be parted."""
        for at in range(index, min(index + _FURTHEST_MOVE, count)):
            if fingerprint(at - 1)[0] != fingerprint(at)[0] and distance(at - 1, at) > near:
                return at
        return count if index + _FURTHEST_MOVE >= count else index

    runs = min(max(count // _SAMPLES_A_RUN, 1), _MOST_RUNS, held)
    picked: set[int] = set()
    for run in range(1, runs + 1):
        end, length = count * run // runs, held * run // runs - held * (run - 1) // runs
        start = boundary(end - length)
        picked.update(range(start, boundary(min(start + length, count))))
    return picked
