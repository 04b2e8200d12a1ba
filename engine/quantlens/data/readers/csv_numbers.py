"""Cells to numbers, with either decimal mark.

The `thousands` option of pandas is not used, since it would read 1,5 as 15.
"""

import re

import numpy as np
import pandas as pd

from quantlens.graph import Array

_THOUSANDS = r"[,\s'\u2019]"
_GROUPED = rf"[-+]?[1-9]\d{{0,2}}(?:{_THOUSANDS}\d{{3}})+(?:\.\d*)?"
_MISSING = re.compile(r"|-?nan|<?n[./]?a[.>]?|null|none|missing|[-–—?.]+|#n/a|#\S+[!?]", re.I)


def to_numbers(cells: Array, decimal_mark: str) -> Array:
    """An array of the same shape, with NaN for each cell that is no number with this mark."""
    texts = pd.Series(cells.ravel(), dtype=object)
    if decimal_mark == ",":
        texts = texts.str.translate(str.maketrans(",.", ".,"))
    numbers = np.array(pd.to_numeric(texts, errors="coerce"), float)
    unread = np.isnan(numbers) & (cells.ravel() != "")
    if unread.any():
        rest = texts[unread].str.strip().str.lower().str.replace("−", "-")
        rest = rest.mask(rest.str.fullmatch(_GROUPED), rest.str.replace(_THOUSANDS, "", regex=True))
        numbers[unread] = pd.to_numeric(rest.replace({"true": "1", "false": "0"}), errors="coerce")
    return numbers.reshape(cells.shape)


def to_numbers_with_any_mark(cells: Array) -> Array:
    """Good enough to tell numbers from text, before the file's decimal mark is known."""
    numbers = to_numbers(cells, ".")
    unread = np.isnan(numbers) & (cells != "")
    numbers[unread] = to_numbers(cells[unread], ",")
    return numbers


def is_missing(cell: str) -> bool:
    """Whether a cell is empty, or is one of the ways to write that there is no value."""
    return bool(_MISSING.fullmatch(cell.strip()))
