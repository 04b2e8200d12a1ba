"""Finding rows of totals, averages and other statistics that have no caption.

Some rows are set aside at the top and at the bottom, and compared with the statistics of the rest.
A match is scored by how unlikely it is for a sample: a score of 5 is one chance in 10^5.
"""

from itertools import product

import numpy as np

from quantlens.graph import Array

_MOST_AT_AN_END = 12
_LEAST_SCORE = 4
_COST_OF_A_ROW = 1.5  # Each row that is set aside is one more chance for a match by accident.
_BEYOND_ALL_SAMPLES = 3  # The bonus for a match that is larger than any sample, as a total is.
_EXTREMES, _TOTAL = slice(0, 3), 3  # Places in the list of statistics.
_LEAST_VALUES = 6  # Among fewer, even a total can be chance.


def find_samples(values: Array) -> slice:
    """The rows between the summary rows. `values` has NaN where a cell has no number."""
    count = len(values)
    edge = min(_MOST_AT_AN_END, count)
    is_end = (np.arange(count) < edge) | (np.arange(count) >= count - edge)
    ends, rounding = values[is_end], _rounding(values[is_end])
    best, best_score = slice(0, count), float(_LEAST_SCORE)
    with np.errstate(all="ignore"):
        middle = _moments(values[~is_end])
        for top, bottom in product(range(edge + 1), repeat=2):
            kept = count - top - bottom
            if kept == count or kept < 2 or kept * values.shape[1] < _LEAST_VALUES:
                continue
            inner = slice(top, len(ends) - bottom)
            outer = np.delete(np.arange(len(ends)), inner)
            score = _score(ends[outer], rounding[outer], kept, middle, _moments(ends[inner]))
            if score > best_score:
                best, best_score = slice(top, count - bottom), score
    return best


def _rounding(values: Array) -> Array:
    """Half a unit of the last decimal that each value was written with."""
    decimals = [len(np.format_float_positional(each).partition(".")[2]) for each in values.flat]
    return np.asarray(0.5 * 10.0 ** -np.reshape(decimals, values.shape))


def _moments(values: Array) -> tuple[Array, Array, Array, Array]:
    """The sum, the sum of squares, the minimum and the maximum of each column."""
    low, high = values.min(axis=0, initial=np.inf), values.max(axis=0, initial=-np.inf)
    return values.sum(axis=0), np.square(values).sum(axis=0), low, high


def _score(rows: Array, rounding: Array, count: int, *parts: tuple[Array, ...]) -> float:
    """How surely `rows` summarize `count` others, of which `parts` has the moments."""
    sums, squares, lows, highs = np.stack(parts, axis=1)
    total, low, high = sums.sum(axis=0), lows.min(axis=0), highs.max(axis=0)
    mean = total / count
    variance = np.maximum(squares.sum(axis=0) / count - mean**2, 0)
    variances = np.array([variance, variance * count / (count - 1)])
    statistics = np.array(
        [low, high, high - low, total, mean, np.full_like(mean, count), *variances, *variances**0.5]
    )
    std = variance**0.5
    # A spreadsheet sums more decimals than it saves, so the last digits of a statistic differ.
    tolerance = 1.01 * np.maximum(rounding, 1e-4 * std)
    slack = np.ones((len(statistics), 1, 1))
    slack[_TOTAL] = count**0.5 if (rounding < 0.5).any() else 1
    is_near = np.abs(rows - statistics[:, np.newaxis]) <= tolerance * slack
    matches = (is_near | np.isnan(rows)).all(axis=2)
    # A black image is the minimum of any images, so a row of few values proves nothing by that.
    matches[_EXTREMES, [len(set(row)) < 3 for row in rows]] = False
    score = -_COST_OF_A_ROW * len(rows)
    for at in np.flatnonzero(matches.any(axis=0)):
        row, width = rows[at], 2 * tolerance[at] * slack[matches[:, at]].min()
        chances = width / std / (1 + ((row - mean) / std) ** 2)
        # Equal values in a row are one coincidence, unless they are the row count.
        distinct = np.unique(row, return_index=True)[1] if (row != count).any() else slice(None)
        score -= np.nansum(np.log10(np.minimum(chances, 1))[distinct], where=std[distinct] > 0)
        if np.fmax.reduce(np.abs(row)) > np.abs([low, high]).max():
            score += _BEYOND_ALL_SAMPLES
    return float(score)
