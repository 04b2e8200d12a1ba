"""What a least-squares fit of a layer needs to know about its inputs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from quantlens.graph import Array
from quantlens.methods.weights.rows import Rows
from quantlens.ops.linear import Linear

_BATCH_VALUES = 1 << 23


class Moments(NamedTuple):
    """For each group of channels. `x` is a patch as the quantized model gives it."""

    patches: float  # How many of equal weight they are worth.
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
    picks: Sequence[Rows],
    centred: bool,
) -> Moments:
    """`exact` and `noisy` are the layer's inputs in the float and the quantized model.

    `shortcut` is the error of what the output is added to, which the layer can make up for too.
    """
    _, outputs, inputs = weights.shape
    if outputs > inputs and not shortcut:  # The drift of the inputs has fewer values.
        own = _moments(linear, None, exact, noisy, None, picks, centred)
        drift_mean = np.einsum("god,gd->go", weights, own.drift_mean)
        drift_covariance = weights @ own.drift_covariance.astype(np.float32)
        return own._replace(drift_mean=drift_mean, drift_covariance=drift_covariance)
    return _moments(linear, weights, exact, noisy, shortcut, picks, centred)


def _moments(
    linear: Linear,
    weights: Array | None,
    exact: Sequence[Array],
    noisy: Sequence[Array],
    shortcut: Sequence[Array] | None,
    picks: Sequence[Rows],
    centred: bool,
) -> Moments:
    """With no weights, the drift is that of the inputs themselves."""
    groups, inputs = linear.groups, linear.inputs
    outputs = inputs if weights is None else weights.shape[1]
    sums, squares = (
        np.zeros((groups, inputs + outputs)),
        np.zeros((groups, inputs + outputs, inputs)),
    )
    origin, batch = None, []
    for index, (float_input, input) in enumerate(zip(exact, noisy, strict=True), start=1):
        total = linear.patch_count(input.shape)
        picked = picks[index - 1].positions
        patches = linear.patches(input, picked)
        drift = linear.patches(float_input - input, picked)
        drift = drift if weights is None else drift @ weights.mT
        if shortcut and shortcut[index - 1].size == total * groups * outputs:
            drift += shortcut[index - 1].reshape(total, groups, outputs)[picked].swapaxes(0, 1)
        batch.append(np.concatenate([patches, drift], axis=2))
        if index == len(exact) or sum(each.size for each in batch) > _BATCH_VALUES:
            shares = np.concatenate([each.shares for each in picks[index - len(batch) : index]])
            rows, batch = np.concatenate(batch, axis=1), []
            # Products are taken about a point near the mean, where float32 loses little.
            if origin is None:
                origin = (shares @ rows / shares.sum())[:, None] * centred
            rows -= origin
            weighted = rows[:, :, :inputs] * shares[:, None]
            sums += shares @ rows
            squares += rows.mT @ weighted
    assert origin is not None
    if centred:
        squares -= sums[:, :, None] * sums[:, None, :inputs]
    means = sums + origin[:, 0]
    worth = 1 / sum(float(each.shares @ each.shares) for each in picks)
    return Moments(
        worth, means[:, :inputs], squares[:, :inputs], means[:, inputs:], squares[:, inputs:]
    )
