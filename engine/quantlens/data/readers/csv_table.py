"""A CSV file as a table: its delimiter, its header, and which of its columns hold numbers."""

import io
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import TextIO

import numpy as np
import pandas as pd

from quantlens._util.errors import InputError
from quantlens.data.readers.csv_names import is_identifier_name, is_label_name, is_summary_name
from quantlens.data.readers.csv_numbers import is_missing, to_numbers_with_any_mark
from quantlens.data.storage import opening, source_file
from quantlens.graph import Array
from quantlens.recipe.kinds import shown

_DELIMITERS = "\t;,| "  # A comma can also be inside a number, so it comes after the others.
_HEAD_CHARACTERS, _HEAD_LINES = 1 << 15, 8  # The layout is judged by this much of the file.
_CHUNK_CELLS, _LEAST_CHUNK_ROWS = 1 << 18, 16


class CsvTable:
    """Columns count from 0 here, and from 1 in messages."""

    def __init__(self, path: Path) -> None:
        self.path, self.source = path, source_file(path)
        with self._open() as stream:
            head = stream.readlines(_HEAD_CHARACTERS) + list(islice(stream, _HEAD_LINES))
        self.delimiter = self._find_delimiter(head)
        with self._open() as stream:
            self._fields = max((line.count(self.delimiter) for line in stream), default=0) + 1
        lines, cells = next(self._read(self.delimiter, self._fields, len(head)), np.empty((2, 0)))
        numbers = to_numbers_with_any_mark(cells)
        if np.isnan(numbers).all():
            raise InputError(f"{path} has no rows of numbers. Give it one sample a row.")

        start, header = self._find_start(lines, cells, numbers)
        self._first_line, self._headings = lines[start], cells[:start]
        is_body = ~self._repeats_heading(cells) & (lines >= self._first_line)
        body, self.head_numbers = cells[is_body], numbers[is_body]
        self.first_row = lines[is_body][:1], body[:1]  # In the form of a chunk.
        width = Counter(map(_length, body)).most_common(1)[0][0]
        self.names = [] if header is None else self._names(cells[header], lines[header], width)
        self.width = max(width, len(self.names))
        self.columns = [at for at in range(self.width) if "".join(body[:, at]).strip()]
        self.numeric = set(_numeric_columns(body, self.head_numbers)).intersection(self.columns)

    def name(self, column: int) -> str:
        return self.names[column] if column < len(self.names) else ""

    def describe(self, column: int) -> str:
        name = self.name(column)
        return f"column {column + 1} ({shown(name)})" if name else f"column {column + 1}"

    def describe_cell(self, line: int, column: int, cell: str) -> str:
        held = shown(cell.strip()) if cell.strip() else "nothing"
        return f"{self.path}, line {line}, {self.describe(column)} holds {held}"

    def chunks(self) -> Iterator[tuple[Array, Array]]:
        """The line numbers and the cells of the rows below the header, some rows at a time."""
        rows = max(_LEAST_CHUNK_ROWS, _CHUNK_CELLS // self._fields)
        for lines, cells in self._read(self.delimiter, self._fields, rows):
            is_body = ~self._repeats_heading(cells) & (lines >= self._first_line)
            yield lines[is_body], cells[is_body]

    @contextmanager
    def _open(self) -> Iterator[TextIO]:
        try:
            with opening(self.path), self.source.open() as stream:
                yield io.TextIOWrapper(stream, encoding="utf-8-sig")
        except UnicodeDecodeError as error:
            raise InputError(f'{self.path} is not UTF-8 text. Save it as "CSV UTF-8".') from error
        except pd.errors.ParserError as error:
            cause = str(error).strip().rpartition("C error: ")[2]
            raise InputError(f"{self.path} is not valid CSV: {cause}. Check its quotes.") from error

    def _read(self, delimiter: str, fields: int, rows: int) -> Iterator[tuple[Array, Array]]:
        """Cells stay text, so that a message can quote them. Empty rows are left out."""
        with self._open() as stream:
            for chunk in pd.read_csv(
                stream,
                sep=delimiter,
                names=range(fields),
                index_col=False,
                dtype=object,
                na_filter=False,
                skip_blank_lines=False,
                skipinitialspace=True,
                low_memory=False,
                chunksize=max(rows, 1),
            ):
                cells = chunk.to_numpy()
                is_filled = np.array([any(map(str.strip, row)) for row in cells], bool)
                yield chunk.index.to_numpy()[is_filled] + 1, cells[is_filled]

    def _find_delimiter(self, head: list[str]) -> str:
        present = [each for each in _DELIMITERS if any(each in line for line in head)]
        if present in ([","], [";"]) and len(head) > 1 and all(present[0] in line for line in head):
            return present[0]  # Trying each is slow for rows of many thousand cells.
        return max(_DELIMITERS, key=lambda each: self._delimiter_score(each, head))

    def _delimiter_score(self, delimiter: str, head: list[str]) -> tuple[int, int]:
        """How many lines this delimiter splits into some numbers, and into nothing but numbers."""
        most = max((line.count(delimiter) for line in head), default=0)
        if not most:
            return 0, 0
        try:
            _, cells = next(self._read(delimiter, most + 1, len(head)))
        except InputError:
            return 0, 1  # If no delimiter does better, reading with this one reports the damage.
        cells = cells[(cells[:, 1:] != "").any(axis=1)]
        is_number = ~np.isnan(to_numbers_with_any_mark(cells))
        return is_number.any(axis=1).sum(), (is_number | (cells == "")).all(axis=1).sum()

    def _find_start(self, lines: Array, cells: Array, numbers: Array) -> tuple[int, int | None]:
        """The first row below the titles, names and units, and the row that has the names."""
        counts = (~np.isnan(numbers)).sum(axis=1)
        usual = np.bincount(counts, weights=counts).argmax()
        headings: list[int] = []
        for first, row in enumerate(cells):
            is_named = any(_length(cells[at]) >= max(counts[first], 2) for at in headings)
            is_summary = any(map(is_summary_name, row[np.isnan(numbers[first])]))
            if not counts[first] or (
                not is_named and self._is_header(lines[first], cells[first:], numbers[first:])
            ):
                headings.append(first)
            elif counts[first] >= usual and not is_summary:
                break
        # A row with no value in any column of numbers is a sample that lacks them, not a heading.
        numeric = _numeric_columns(cells[first:], numbers[first:])
        worded = [at for at in headings if not all(map(is_missing, cells[at, numeric]))]
        full = [at for at in worded if _length(cells[at]) > 1 or usual <= 2]
        header = max(full, key=lambda at: _header_rank(cells[at]), default=None)
        start = 0
        while start in headings or (header is not None and start < header):
            if start in headings and start not in worded:
                is_title = not "".join(cells[start, numeric]).strip(" -")
                if not is_title or (header is not None and start > header):
                    break
            start += 1
        return min(start, len(cells) - 1), header

    def _is_header(self, line: int, cells: Array, numbers: Array) -> bool:
        """Whether the first of these rows has names, though some are numbers.

        They can be wavelengths, say, or the 0, 1, 2 that pandas gives to columns.
        """
        if len(cells) < 2:
            return False
        is_number = ~np.isnan(numbers)
        found, below = numbers[0, is_number[0]].tolist(), numbers[1:, is_number[0]]
        for at in np.flatnonzero(~is_number[0]):
            if is_label_name(cells[0, at]):
                return not any(map(is_label_name, cells[1:, at]))
            if is_identifier_name(cells[0, at]) and len(found) > 1 and cells[0, at] != cells[1, at]:
                return True
        first = min(found)
        if first not in (0, 1) or sorted(found) != list(np.arange(len(found)) + first):
            return False
        with np.errstate(invalid="ignore"):
            has_fraction = below % 1 > 0
        if not cells[0, 0] and len(below) > 1 and (np.diff(numbers[1:, 0]) == 1).all():
            return True  # The unnamed first column counts the rows.
        if found != list(range(len(found))):
            return len(found) > 2 and len(below) > 3 and bool(has_fraction.mean() > 0.5)
        if not cells[0, 0] and is_number[1, 0]:  # Above the index column.
            return True
        if len(found) < 3 or has_fraction.any():
            return len(found) >= 3
        raise InputError(
            f"{self.path}, line {line}, counts 0, 1, 2 and so on, which may be the columns' "
            "names or a sample. Delete the line, or put a line of names above it."
        )

    def _names(self, header: Array, line: int, width: int) -> list[str]:
        names = [cell.strip("# \t") for cell in header[: _length(header)]]
        if self.delimiter == " " and header[0] == "#":  # As np.savetxt starts a header.
            names = names[1:]
        if 1 < len(names) == width - 1:
            raise InputError(
                f"{self.path} has {len(names)} names in line {line}, but {width} values in "
                f"line {self._first_line}. Give each column a name."
            )
        return names if len(names) >= width else []

    def _repeats_heading(self, cells: Array) -> Array:
        """Files that were joined have a header each."""
        repeats = np.zeros(len(cells), bool)
        for heading in self._headings:
            repeats |= (cells == heading).all(axis=1)
        return repeats


def _length(row: Array) -> int:
    """The number of cells, without the empty ones at the end."""
    return next((at for at in range(len(row), 0, -1) if row[at - 1].strip()), 0)


def _header_rank(row: Array) -> tuple[bool, int]:
    """A header has more different words than a title or a row of units."""
    return any(map(is_label_name, row)), len({cell for cell in row if not is_missing(cell)})


def _numeric_columns(cells: Array, numbers: Array) -> list[int]:
    """Those with at least as many numbers as words. Missing values and captions are neither."""
    is_number = ~np.isnan(numbers)
    is_word = ~is_number
    is_word[~is_number] = [
        not is_missing(cell) and not is_summary_name(cell) for cell in cells[~is_number]
    ]
    is_numeric = is_number.sum(axis=0) >= np.maximum(is_word.sum(axis=0), 1)
    return list(map(int, np.flatnonzero(is_numeric)))
