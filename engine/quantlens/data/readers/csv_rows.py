"""Which rows of a CSV file are samples, and the values in them."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from quantlens._util import text
from quantlens._util.errors import InputError
from quantlens.data.readers.csv_names import is_summary_name, is_total_name
from quantlens.data.readers.csv_numbers import is_missing, to_numbers, to_numbers_with_any_mark
from quantlens.data.readers.csv_summaries import find_samples
from quantlens.data.readers.csv_table import CsvTable
from quantlens.data.storage import LazyArray, Spool
from quantlens.graph import Array

_PROBED_COLUMNS = 8  # Summary rows are found by this many columns, which are held in memory.
_MOST_FAULTS = 100  # More than summary rows could account for.


class Rows(NamedTuple):
    values: LazyArray  # Of every row, with the columns in the order that was asked for.
    samples: Array  # The indices of the rows that are samples.
    lines: Array  # The line number of each sample.
    labels: Array | None  # The number or the class name of each sample.
    warnings: tuple[str, ...]


def read_rows(table: CsvTable, columns: Sequence[int], label_column: int | None) -> Rows:
    """Leaves out summary rows, and refuses any other row that lacks a value."""
    used = list(columns)
    mark, probed = _decimal_mark(table, used), _most_varied(table, used)
    spool, lines, probes, labels = Spool(), [], [], []
    captions: dict[int, str] = {}  # By line: a word such as Average, in a column of text.
    faults: dict[int, str] = {}  # By line.
    summaries = []
    for chunk_lines, cells in table.chunks():
        values = to_numbers(cells[:, used], mark)
        # Dashes alone are a rule, or the units of values that have none.
        is_summary = np.array([all(cell.strip(" -") == "" for cell in row) for row in cells], bool)
        for row, column in _captions(table, cells, used, values):
            is_text = column in table.columns and column not in table.numeric
            if is_text and not is_total_name(cells[row, column]):
                captions[int(chunk_lines[row])] = cells[row, column]
            else:
                is_summary[row] = True
        summaries += chunk_lines[is_summary].tolist()
        chunk_lines, cells, values = (each[~is_summary] for each in (chunk_lines, cells, values))
        is_fault = _stray_cells(table, cells)
        is_fault[:, used] = np.isnan(values)
        if label_column is not None:
            labels.append(_labels(table, cells[:, label_column], label_column))
            is_fault[:, label_column] = (labels[-1] != labels[-1]) | (labels[-1] == "")
        for row in np.flatnonzero(is_fault.any(axis=1))[:_MOST_FAULTS]:
            line, column = int(chunk_lines[row]), int(is_fault[row].argmax())
            faults[line] = _fault(table, line, column, cells[row, column], mark)
        spool.write(values.tobytes())
        lines.append(chunk_lines)
        probes.append(values[:, probed])
        if len(faults) >= _MOST_FAULTS:
            raise InputError(faults[min(faults)])

    all_lines = np.concatenate(lines)
    samples = _without_captioned_ends(all_lines, captions)
    samples = samples[find_samples(np.concatenate(probes)[samples])]
    if faulty := [line for line in faults if line in all_lines[samples]]:
        raise InputError(faults[faulty[0]])
    if not len(samples):
        raise InputError(f"{table.path} has only summary rows. Give it one sample a row.")
    warnings = []
    if summaries := sorted([*summaries, *np.delete(all_lines, samples).tolist()]):
        warnings.append(
            f"{table.path}: totals, other statistics and rows of dashes are not samples, so these "
            f"are left out: {text.listing(f'line {line}' for line in summaries)}."
        )
    return Rows(
        LazyArray(spool.read, (len(all_lines), len(used)), np.dtype(float), "C", table.source),
        samples,
        all_lines[samples],
        np.concatenate(labels)[samples] if labels else None,
        tuple(warnings),
    )


def _decimal_mark(table: CsvTable, columns: list[int]) -> str:
    """The first number that can be read in only one way settles it for the rest."""
    usual, ambiguous = "," if table.delimiter == ";" else ".", None
    for lines, cells in chain([table.first_row], table.chunks()):  # The first row mostly suffices.
        cells = cells[:, columns]
        if "." not in (whole := "".join(cells.flat)) and "," not in whole:
            continue
        with_point, with_comma = to_numbers(cells, "."), to_numbers(cells, ",")
        if (settles := np.isnan(with_point) != np.isnan(with_comma)).any():
            return "," if np.isnan(with_point[settles][0]) else "."
        for row, at in np.argwhere(~np.isnan(with_point) & (with_point != with_comma)):
            if not ambiguous and usual not in cells[row, at]:
                ambiguous = table.describe_cell(lines[row], columns[at], cells[row, at])
    if ambiguous:
        raise InputError(
            f"{ambiguous}, whose mark may be decimal or stand between thousands. Save the numbers "
            "with no mark between thousands, and with more or fewer than three decimals."
        )
    return usual


def _most_varied(table: CsvTable, columns: list[int]) -> Array:
    """The places in `columns` of those with the most different values."""
    ordered = np.sort(table.head_numbers[:, columns], axis=0)
    variety = (ordered[1:] > ordered[:-1]).sum(axis=0)
    return np.argsort(-variety, kind="stable")[:_PROBED_COLUMNS]


def _captions(table: CsvTable, cells: Array, used: list[int], values: Array) -> Array:
    """The row and the column of each cell that has a word such as Total."""
    is_caption = cells != ""
    is_caption[:, used] &= np.isnan(values)
    names = {cell for cell in set(cells[is_caption]) if is_summary_name(cell)}
    # Among the values, 25% is more likely a percentage than a quartile's caption.
    is_caption[:, used] &= ~np.isin(cells[:, used], [name for name in names if "%" in name])
    is_caption[is_caption] = [cell in names for cell in cells[is_caption]]
    return np.argwhere(is_caption)


def _without_captioned_ends(lines: Array, captions: dict[int, str]) -> Array:
    """A class can be named "average" too, so a caption counts if it is unique and at an end."""
    counts = Counter(captions.values())
    is_plain = ~np.isin(lines, [line for line, word in captions.items() if counts[word] == 1])
    plain = np.flatnonzero(is_plain)
    return np.arange(plain[0], plain[-1] + 1) if len(plain) else np.arange(len(lines))


def _stray_cells(table: CsvTable, cells: Array) -> Array:
    is_stray = cells != ""
    is_stray[:, table.columns] = False
    is_stray[is_stray] = [bool(cell.strip()) for cell in cells[is_stray]]
    return np.asarray(is_stray)


def _labels(table: CsvTable, cells: Array, column: int) -> Array:
    """A missing label is NaN among numbers, and empty among names. "none" can be a class."""
    if column in table.numeric:
        return to_numbers_with_any_mark(cells)
    names = (cell.strip() for cell in cells)
    return np.array(
        [each if each.lower() == "none" or not is_missing(each) else "" for each in names], str
    )


def _fault(table: CsvTable, line: int, column: int, cell: str, mark: str) -> str:
    if column not in table.columns:
        fix = "where the other rows have nothing. Give every row the same columns."
    elif is_missing(cell):
        fix = "where a sample needs a value. Fill the cell, or delete the line."
    elif np.isnan(to_numbers_with_any_mark(np.array([cell], object))).all():
        fix = "which is not a plain number. Mend the cell, or delete the line."
    else:
        name = "point" if mark == "." else "comma"
        fix = f"but the numbers before it have a decimal {name}. Write them all alike."
    return f"{table.describe_cell(line, column, cell)}, {fix}"
