"""A CSV file as spreadsheets save it: where its table is, and the numbers in it."""

import csv
import io
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np

from quantlens.data.cells import is_number, number, numbers, possible_marks
from quantlens.data.folder import class_numbers
from quantlens.data.stored import Spool, StoredArray, opening, source_file
from quantlens.errors import InputError
from quantlens.graph import Array
from quantlens.recipe.kinds import shown

SHEET_ENDINGS = {".csv", ".tsv", ".txt"}
LABEL_NAMES = {"label", "labels", "class", "target"}

_DELIMITERS = "\t;,| "  # A comma can also be inside a number, so it comes after the others.
_HEAD_CHARACTERS, _HEAD_LINES = 1 << 15, 4  # The layout is judged by the longer of the two.


class Row(NamedTuple):
    line: int
    cells: list[str]  # Without the empty ones at the end.


class Sheet:
    """Columns count from 0 here, and from 1 in messages."""

    def __init__(self, path: Path) -> None:
        self.path, self._source = path, source_file(path)
        with self._text() as stream:
            lines = stream.readlines(_HEAD_CHARACTERS) + list(islice(stream, _HEAD_LINES))
        self.delimiter = max(_DELIMITERS, key=lambda each: _rows_split(lines, each))
        head = []
        for row in self._all_rows():
            if row.line > len(lines):
                break
            head.append(row)
        self._above = head[: self._count_above(head)]
        body = [row for row in head[len(self._above) :] if not self._is_repeated(row)]
        if not body:
            raise InputError(f"{path} has no rows of numbers. Give it one sample a row.")
        width = Counter(len(row.cells) for row in body).most_common(1)[0][0]
        self.names = self._names(width, body[0])
        self.width = max(width, len(self.names))
        filled = {
            column: [cell for row in body if (cell := _cell(row, column))]
            for column in range(self.width)
        }
        self._empty = [column for column, cells in filled.items() if not cells]
        self.has_numbers = {  # For each column that is not empty.
            column: 2 * sum(map(is_number, cells)) >= len(cells)
            for column, cells in filled.items()
            if cells
        }
        # The file is read once for a choice of columns, however often the scaling changes.
        self.numbers, self.labels = cache(self._numbers), cache(self._labels)

    def name(self, column: int) -> str:
        return self.names[column] if column < len(self.names) else ""

    def title(self, column: int) -> str:
        name = self.name(column)
        return f"column {column + 1}" + f" ({shown(name)})" * bool(name)

    def _numbers(self, columns: tuple[int, ...]) -> tuple[StoredArray, StoredArray]:
        """The rows, and the line of each."""
        mark, values, lines = self._decimal_mark(columns), Spool(), Spool()
        count, total, largest, last = 0, np.zeros(len(columns)), 0.0, np.zeros(len(columns))
        for row in self._rows():
            parsed = numbers([row.cells[column] for column in columns], mark)
            if None in parsed:
                raise self._no_number(row, columns[parsed.index(None)], mark)
            with np.errstate(all="ignore"):
                total, largest = total + last, max(largest, np.abs(last).max())
            count, last = count + 1, np.array(parsed)
            values.write(last.tobytes())
            lines.write(np.int64(row.line).tobytes())
        # Among a few small numbers, a sum can be chance.
        is_telling = (count - 1) * len(columns) >= 6 and largest < np.abs(last).max() < np.inf
        if is_telling and np.allclose(last, total, rtol=1e-4, atol=0):
            raise InputError(
                f"{self.path}, line {row.line}, holds the totals of the rows above it, which "
                "would stretch every range. Delete that line."
            )
        return (
            StoredArray(values.read, (count, len(columns)), np.dtype(float), "C", self._source),
            StoredArray(lines.read, (count,), np.dtype(np.int64)),
        )

    def _labels(self, column: int) -> Array:
        mark = self._decimal_mark((column,)) if self.has_numbers[column] else None
        labels = []
        for row in self._rows():
            cell = _cell(row, column)
            label = number(cell, mark) if mark else _class_name(cell) or None
            if label is None:
                raise self._no_number(row, column, mark or ".")
            labels.append(label)
        return np.array(labels) if mark else class_numbers(list(map(str, labels)))

    def _decimal_mark(self, columns: Sequence[int]) -> str:
        """The first number that can be read in only one way settles it for the rest."""
        usual, doubt = "," if self.delimiter == ";" else ".", None
        for row in self._rows():
            if "." not in (whole := "".join(row.cells)) and "," not in whole:
                continue
            for column in columns:
                if len(marks := possible_marks(row.cells[column])) == 1:
                    return marks[0]
                if marks and usual not in row.cells[column]:
                    doubt = doubt or self._about(row, column)
        if doubt:
            raise InputError(
                f"{doubt}, whose mark may be decimal or stand between thousands. Save the numbers "
                "with no mark between thousands, and with more or fewer than three decimals."
            )
        return usual

    def _no_number(self, row: Row, column: int, mark: str) -> InputError:
        if is_number(row.cells[column]):
            other = "point" if mark == "." else "comma"
            fix = f"but the numbers before it have a decimal {other}. Write them all alike."
        elif _cell(row, column):
            fix = "which is not a plain number. Mend the cell, or delete the line."
        else:
            fix = "where a sample needs a value. Fill the cell, or delete the line."
        return InputError(f"{self._about(row, column)}, {fix}")

    def _about(self, row: Row, column: int) -> str:
        held = shown(cell) if (cell := _cell(row, column)) else "nothing"
        return f"{self.path}, line {row.line}, {self.title(column)} holds {held}"

    def _count_above(self, head: list[Row]) -> int:
        """How many rows are titles, notes, names and units."""
        counts = [sum(map(is_number, row.cells)) for row in head]
        usual = max(sorted(set(counts)), key=lambda each: each * counts.count(each), default=0)
        above = 0
        for at, (row, count) in enumerate(zip(head, counts, strict=True)):
            unnamed = not above or len(head[above - 1].cells) < max(count, 2)
            if not count or (unnamed and self._is_header(row, usual, head[at + 1 :])):
                above = at + 1
            elif count >= usual:
                break
        return above

    def _is_header(self, row: Row, usual: int, below: list[Row]) -> bool:
        """Names can be numbers: wavelengths, say, or the 0, 1, 2 that pandas gives columns."""
        if _has_label(row):
            return not any(map(_has_label, below))
        found = [cell.strip() for cell in row.cells if is_number(cell)]
        if found != list(map(str, range(len(found)))) or not below:
            return False
        if len(found) != usual or len(found) < 3:
            return len(found) != usual
        if any(possible_marks(cell) for each in below for cell in each.cells):
            return True
        raise InputError(
            f"{self.path}, line {row.line}, counts 0, 1, 2 and so on, which may be the columns' "
            "names or a sample. Delete the line, or put a line of names above it."
        )

    def _names(self, width: int, first: Row) -> list[str]:
        rows = [Row(line, [cell.strip("# \t") for cell in cells]) for line, cells in self._above]
        header = max(rows, key=lambda row: (_has_label(row), len(set(row.cells))), default=None)
        if header is None:
            return []
        names = header.cells
        if self.delimiter == " " and not names[0]:  # The # that np.savetxt puts before a header.
            names = names[1:]
        if 1 < len(names) == width - 1:
            raise InputError(
                f"{self.path} has {len(names)} names in line {header.line}, but {width} values in "
                f"line {first.line}. Give each column a name."
            )
        return names if len(names) >= width else []

    def _is_repeated(self, row: Row) -> bool:
        """Files that were joined have a header each."""
        return any(row.cells == each.cells for each in self._above)

    def _rows(self) -> Iterator[Row]:
        """The samples, each with a cell for every column."""
        for row in islice(self._all_rows(), len(self._above), None):
            if self._is_repeated(row):
                continue
            row.cells.extend([""] * (self.width - len(row.cells)))
            for column in *self._empty, *range(self.width, len(row.cells)):
                if _cell(row, column):
                    raise InputError(
                        f"{self._about(row, column)}, where the other rows have nothing. Give "
                        "every row the same columns."
                    )
            yield row

    def _all_rows(self) -> Iterator[Row]:
        with self._text() as stream:
            reader = csv.reader(
                stream, delimiter=self.delimiter, skipinitialspace=True, strict=True
            )
            line = 1
            try:
                for cells in reader:
                    while cells and not cells[-1].strip():
                        cells.pop()
                    if cells:
                        yield Row(line, cells)
                    line = reader.line_num + 1
            except csv.Error as error:
                raise InputError(
                    f"{self.path}, line {line}, is not valid CSV: {error}. Check its quotes."
                ) from error

    @contextmanager
    def _text(self) -> Iterator[TextIO]:
        try:
            with opening(self.path), self._source.open() as stream:
                yield io.TextIOWrapper(stream, encoding="utf-8-sig", newline="")
        except UnicodeDecodeError as error:
            raise InputError(f'{self.path} is not UTF-8 text. Save it as "CSV UTF-8".') from error


def _cell(row: Row, column: int) -> str:
    return row.cells[column].strip() if column < len(row.cells) else ""


def _class_name(cell: str) -> str:
    """Typed by hand, one class comes in several spellings."""
    return unicodedata.normalize("NFKC", cell).casefold().removesuffix(".")


def _has_label(row: Row) -> bool:
    return any(cell.strip().casefold() in LABEL_NAMES for cell in row.cells)


def _rows_split(lines: Iterable[str], delimiter: str) -> int:
    """How many lines this delimiter splits so that a number comes out."""
    try:
        rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        return sum(len(cells) > 1 and any(map(is_number, cells)) for cells in rows)
    except csv.Error:  # With the wrong one, a whole line can be too long a field.
        return 0
