"""The Pareto frontier of price against predicted error, over the choices of a level a stage."""

import statistics
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from quantlens.graph import Array
from quantlens.recipe import INTEGER_MODES
from quantlens.search.budget.stages import FLOAT, Level

# A QUANTIZE or DEQUANTIZE and its tensor, where neighbouring stages differ.
CONVERSION_BYTES = 160
# A dearer choice is kept only if it has at most this share of the error: 0.01 dB, and 0.1 dB.
_FINE, _COARSE = 0.9977, 0.977
# The shares of the size and of the error that a shorter recipe is worth.
_TIDY_SIZE, _TIDY_NOISE = 0.005, 0.02


class Option(NamedTuple):
    level: Level
    price: float  # In bytes.
    noise: float  # The power of the error that it alone causes, as a share of the output's.


def frontier(options: Sequence[Sequence[Option]]) -> list[list[Option]]:
    """One option for each stage in each choice; the cheapest choice first.

    Errors from different stages are taken to be independent, so that their powers add.
    """
    prices, noises, modes = np.zeros(1), np.zeros(1), np.array([""])
    steps = []
    for choices in options:
        earlier, chosen = np.divmod(np.arange(len(prices) * len(choices)), len(choices))
        entering = np.array([each.level.mode for each in choices])[chosen]
        converts = (modes[earlier] != entering) & (modes[earlier] != "")
        prices = prices[earlier] + np.array([each.price for each in choices])[chosen]
        prices[converts] += CONVERSION_BYTES
        noises = noises[earlier] + np.array([each.noise for each in choices])[chosen]
        modes = np.array([each.level.tail_mode for each in choices])[chosen]
        # Choices that end in different modes are not rivals yet: the next conversion is unpaid.
        groups = (np.flatnonzero(modes == mode) for mode in np.unique(modes))
        kept = np.concatenate([at[_pareto_optimal(prices[at], noises[at], _FINE)] for at in groups])
        prices, noises, modes = prices[kept], noises[kept], modes[kept]
        steps.append((earlier[kept], chosen[kept]))

    rows = _pareto_optimal(prices, noises, _COARSE)
    columns = []
    for choices, (earlier, chosen) in zip(reversed(options), reversed(steps), strict=True):
        columns.append([choices[index] for index in chosen[rows]])
        rows = earlier[rows]
    return [list(choice) for choice in zip(*reversed(columns), strict=True)]


def tidied(choice: Sequence[Option], options: Sequence[Sequence[Option]], size: int) -> list[Level]:
    """Stages take the commonest mode where that changes next to nothing, to save rules."""
    mode = statistics.mode(each.level.mode for each in choice)
    spare_bytes, spare_noise = _TIDY_SIZE * size, _TIDY_NOISE * sum(each.noise for each in choice)
    swaps = [
        (max(0, other.price - own.price), max(0, other.noise - own.noise), index, other.level)
        for index, own in enumerate(choice)
        for other in options[index]
        if other.level == (mode, mode, own.level.weight_bits) and own.level.tail_mode != FLOAT
    ]
    levels = [each.level for each in choice]
    for price, noise, index, level in sorted(swaps):
        if price <= spare_bytes and noise <= spare_noise and mode in INTEGER_MODES:
            spare_bytes -= price
            spare_noise -= noise
            levels[index] = level
    return levels


def _pareto_optimal(prices: Array, noises: Array, step: float) -> Array:
    order = np.lexsort((noises, prices))
    least = np.minimum.accumulate(noises[order])
    rungs = np.floor(np.log(np.maximum(least, np.finfo(float).tiny)) / np.log(step))
    return order[np.unique(rungs, return_index=True)[1]]
