"""A CSV file as samples. Importing this loads pandas, which takes about half a second."""

from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from quantlens.data.readers.csv_columns import InputNames, assign_columns, row_shape
from quantlens.data.readers.csv_rows import Rows, read_rows
from quantlens.data.readers.csv_table import CsvTable
from quantlens.data.storage import source_file
from quantlens.graph import Array, Tensor
from quantlens.recipe import Settings


@dataclass(frozen=True, eq=False)
class CsvColumns:
    """The part of each sample's row that one input takes."""

    rows: Rows
    part: slice
    shape: tuple[int, ...]

    def __len__(self) -> int:
        return len(self.rows.samples)

    def __getitem__(self, index: int) -> Array:
        return self.rows.values[int(self.rows.samples[index])][self.part].reshape(self.shape)


class CsvSamples(NamedTuple):
    inputs: dict[Tensor, CsvColumns]
    labels: Array | None
    lines: Array
    warnings: list[str]


class CsvFile:
    def __init__(self, path: Path) -> None:
        source_file(path)
        self.table = table = cache(partial(CsvTable, path))
        # The file is read once for a choice of columns, however often the scaling changes.
        self._read_rows = cache(lambda columns, label: read_rows(table(), columns, label))

    def samples(self, inputs: InputNames, settings: Settings) -> CsvSamples:
        groups, label, warnings = assign_columns(self.table(), inputs, settings)
        rows = self._read_rows(tuple(each for group in groups.values() for each in group), label)
        parts, start = {}, 0
        for input, group in groups.items():
            shape = row_shape(len(group), input) or ()
            parts[input] = CsvColumns(rows, slice(start, start + len(group)), shape)
            start += len(group)
        return CsvSamples(parts, rows.labels, rows.lines, [*warnings, *rows.warnings])
