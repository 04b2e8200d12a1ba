"""What a least-squares fit of a layer needs to know about its inputs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from quantlens.graph import Array
from quantlens.ops.linear import Linear

# Enough patches for a steady covariance; more would only cost time.
_PATCHES_PER_INPUT, _LEAST_PATCHES = 16, 1 << 14
_BATCH_VALUES = 1 << 23


class Moments(NamedTuple):
    """For each group of channels. `x` is a patch as the quantized model gives it."""

    patches: int
    mean: Array  # Of x.
    covariance: Array  # Of x; about 0 rather than its mean where there is no bias to take that up.
    drift_mean: Array  # Of the drift: what the float model's output has over `x @ weights.T`.
    drift_covariance: Array  # Of the drift with x: outputs × inputs.


def moments(
    linear: Linear,
    weights: Array,
    exact: Sequence[Array],
    noisy: Sequence[Array],
    shortcut: Sequence[Array] | None,
    centred: bool,
) -> Moments:
    """`exact` and `noisy` are the layer's inputs in the float and the quantized model.

    `shortcut` is the error of what the output is added to, which the layer can make up for too.
    """
    random = np.random.default_rng(0)
    wanted = -(-max(_LEAST_PATCHES, _PATCHES_PER_INPUT * linear.inputs) // len(exact))
    groups, outputs, inputs = weights.shape
    sums, squares = (
        np.zeros((groups, inputs + outputs)),
        np.zeros((groups, inputs + outputs, inputs)),
    )
    count, origin, batch = 0, None, []
    for index, (float_input, input) in enumerate(zip(exact, noisy, strict=True), start=1):
        total = linear.patch_count(input.shape)
        picked = np.sort(random.choice(total, min(wanted, total), replace=False))
        patches = linear.patches(input, picked)
        drift = linear.patches(float_input - input, picked) @ weights.mT
        if shortcut and shortcut[index - 1].size == total * groups * outputs:
            drift += shortcut[index - 1].reshape(total, groups, outputs)[picked].swapaxes(0, 1)
        batch.append(np.concatenate([patches, drift], axis=2))
        if index == len(exact) or sum(each.size for each in batch) > _BATCH_VALUES:
            rows, batch = np.concatenate(batch, axis=1), []
            # Products are taken about a point near the mean, where float32 loses little.
            origin = rows.mean(1, keepdims=True) * centred if origin is None else origin
            rows -= origin
            count += rows.shape[1]
            sums += rows.sum(1, np.float64)
            squares += rows.mT @ rows[:, :, :inputs]
    assert origin is not None
    offsets = sums / count
    squares /= count
    if centred:
        squares -= offsets[:, :, None] * offsets[:, None, :inputs]
    means = offsets + origin[:, 0]
    return Moments(
        count, means[:, :inputs], squares[:, :inputs], means[:, inputs:], squares[:, inputs:]
    )
