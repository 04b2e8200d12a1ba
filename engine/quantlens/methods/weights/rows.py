"""Which patches a layer is fitted to, and how much each one counts."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from quantlens.calibrate.sensitivity.gather import weighted_picks
from quantlens.graph import Array
from quantlens.ops.linear import Linear

# Enough patches for a steady covariance; more would only cost time.
_PATCHES_PER_INPUT, _LEAST_PATCHES = 16, 1 << 14
_FLOOR = 0.001  # What a patch counts at least, as a share of the mean.


class Rows(NamedTuple):
    positions: Array
    shares: Array  # Over all the samples, they sum to 1.


def pick_rows(
    linear: Linear, shapes: Sequence[tuple[int, ...]], importance: Mapping[int, Array]
) -> list[Rows]:
    """For each sample. A patch counts by the squared gradient of the task at its output.

    A plain fit would spend the weights on restoring values that were clipped on purpose.
    All samples count alike, so that a few near a threshold do not decide the whole fit.
    """
    weights = []
    for index, shape in enumerate(shapes):
        own, count = importance.get(index, np.zeros(0)), linear.patch_count(shape)
        is_known = own.size == count and np.isfinite(total := own.sum(dtype=np.float64)) and total
        weights.append(own / total if is_known else np.zeros(count))
    floor = _FLOOR * sum(map(np.sum, weights)) / sum(map(len, weights)) or 1.0
    weights = [each + floor for each in weights]
    whole, wanted = (
        sum(map(np.sum, weights)),
        max(_LEAST_PATCHES, _PATCHES_PER_INPUT * linear.inputs),
    )
    picks = []
    for own in weights:
        count = int(wanted * own.sum() / whole) + 1
        positions, factors = (
            weighted_picks(own, count) if count < len(own) else (np.arange(len(own)), 1)
        )
        shares = own[positions] * factors
        picks.append(
            Rows(positions, (shares * own.sum() / shares.sum() / whole).astype(np.float32))
        )
    return picks
