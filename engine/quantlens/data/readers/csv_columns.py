"""Which columns of a CSV file feed which input, in what order, and which holds the labels."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from quantlens._util import text
from quantlens._util.errors import InputError
from quantlens.data.readers.csv_names import is_identifier_name, is_label_name, normalized
from quantlens.data.readers.csv_table import CsvTable
from quantlens.graph import Tensor
from quantlens.recipe import Settings

InputNames = Mapping[Tensor, Sequence[str]]  # The last name is the one to suggest.

_LEAST_ROWS_OF_A_COUNTER = 8
_AXIS = re.compile(r"(?P<before>.*)(?P<axis>[xyz])(?P<after>([\W_].*)?)")
_LAG = re.compile(r"lag|(^|[\W_])t ?- ?\d")  # Such numbers count back in time.


class Assignment(NamedTuple):
    inputs: dict[Tensor, list[int]]
    label: int | None
    warnings: list[str]


def assign_columns(table: CsvTable, inputs: InputNames, settings: Settings) -> Assignment:
    skipped = {_find(table, each, "data.skip_columns") for each in settings.data_skip_columns}
    listed = [_find(table, each, "data.input_columns") for each in settings.data_input_columns]
    if table.names and normalized(table.names[0]) in (
        "",
        "unnamed: 0",
    ):  # The index of pandas or R.
        skipped.add(0)
    left = [column for column in table.columns if column not in skipped]
    owners = {normalized(name): input for input, names in inputs.items() for name in names}
    taken = {*listed, *(each for each in left if normalized(table.name(each)) in owners)}
    free = [column for column in left if column not in taken]
    label = _label_column(table, free, settings.data_label_column)
    y = None
    if label is None and settings.data_label_column == "auto":
        y = next((each for each in free if normalized(table.name(each)) == "y"), None)
    numeric = listed or [each for each in left if each in table.numeric and each != label]

    warnings: list[str] = []
    if len(inputs) > 1:
        groups = _by_input_name(table, numeric, inputs, owners)
    else:
        (input,) = inputs
        chosen = listed or _for_only_input(table, numeric, input, owners, y, warnings)
        groups = {input: chosen}
    for input, columns in groups.items():
        if row_shape(len(columns), input) is None:
            raise _width_error(table, columns, [each for each in left if each != label], input)
        if not listed:
            columns = _in_numbered_order(table, columns, owners, warnings)
            groups[input] = _in_axis_order(table, columns, warnings)
    unused = set(left).difference(*groups.values())
    if y in unused:
        label = y
    unused = {each for each in unused - {label} if not _is_plain_identifier(table, each)}
    if unused and not listed:
        warnings.append(
            f"{table.path}: no input takes {text.listing(map(table.describe, sorted(unused)))}. "
            "Name labels in data.label_column, and what is to be left out in data.skip_columns."
        )
    return Assignment(groups, label, warnings)


def row_shape(width: int, input: Tensor) -> tuple[int, ...] | None:
    """The shape in which so many values fill the input, or one place of its batch."""
    shape = input.free_shape[1:]
    fixed = math.prod(size for size in shape if size != -1)
    if width == input.size:
        return input.shape
    if width and shape.count(-1) == 1 and input.size and width % fixed == 0:
        return tuple(width // fixed if size == -1 else size for size in shape)
    return shape if shape and -1 not in shape and width == fixed else None


def _find(table: CsvTable, wanted: str, setting: str) -> int:
    """A column by its name, or else by its number from 1."""
    for keys in list(map(normalized, table.names)), [str(at + 1) for at in range(table.width)]:
        if normalized(wanted) in keys:
            return keys.index(normalized(wanted))
    raise InputError(
        f"{setting} names {wanted!r}, but {table.path} has no such column. Give a name from its "
        f"header, or a number from 1 to {table.width}.{text.suggestion(wanted, table.names)}"
    )


def _label_column(table: CsvTable, columns: Sequence[int], wanted: str) -> int | None:
    if wanted == "auto":
        return next((column for column in columns if is_label_name(table.name(column))), None)
    if wanted == "none":
        return None
    column = _find(table, wanted, "data.label_column")
    return column if column in table.columns else None


def _for_only_input(
    table: CsvTable,
    columns: list[int],
    input: Tensor,
    owners: Mapping[str, Tensor],
    y: int | None,
    warnings: list[str],
) -> list[int]:
    """The first likely choice of columns that fills the input, or all of them if none does."""
    names = {column: normalized(table.name(column)) for column in columns}
    identifiers = {
        each
        for each in columns
        if is_identifier_name(table.name(each)) and names[each] not in owners
    }
    counters = {column for column in columns[:2] if _counts_up(table, column)}
    data = [column for column in columns if column not in identifiers]
    choices = [data]
    # Beside an x, y is an axis, unless the two are all there is.
    if y in data and ("x" not in names.values() or len(data) == 2):
        without_y = [column for column in data if column != y]
        if not counters.intersection(without_y) or len(data) == 2:
            choices.append(without_y)
    choices.append(columns)
    if len(named := [each for each in columns if _owner(names[each], owners)]) > 1:
        choices.append(named)
    if len(data) > 2:
        choices.append([column for column in data if column not in counters])
    chosen = next((each for each in choices if row_shape(len(each), input) is not None), columns)
    if suspects := [each for each in chosen if each in identifiers and _rises(table, each)]:
        warnings.append(
            f"{table.path}: {text.listing(map(table.describe, suspects))} looks like an index or a "
            f"time, but the input {input.name!r} has too few columns without it. If the model "
            "does take it, list the columns in data.input_columns."
        )
    if y in chosen and not {"x", "z"}.intersection(names.values()):
        warnings.append(
            f"{table.path}: the column y is read as data, since the input {input.name!r} has too "
            "few columns without it. If it holds labels, a column is missing."
        )
    return chosen


def _rises(table: CsvTable, column: int) -> bool:
    values = table.head_numbers[:, column]
    values = values[np.isfinite(values)]
    return len(values) > 1 and bool(values[-1] > values[0] and (np.diff(values) >= 0).all())


def _counts_up(table: CsvTable, column: int) -> bool:
    """Whether the values are those of a row number or a clock, whatever the column's name."""
    values = table.head_numbers[:, column]
    values = values[np.isfinite(values)]
    is_rising = len(values) >= _LEAST_ROWS_OF_A_COUNTER and (np.diff(values) > 0).all()
    return bool(is_rising and (not (values % 1).any() or values[0] > 1e9))


def _is_plain_identifier(table: CsvTable, column: int) -> bool:
    """Its name and its values agree, so leaving it out needs no warning."""
    return is_identifier_name(table.name(column)) and _rises(table, column)


def _owner(name: str, owners: Mapping[str, Tensor]) -> Tensor | None:
    """The input that a column is named after, as in gain, ids_0, ids[0] or image_2_3."""
    while name not in owners:
        name, numbers = re.subn(r"[\W_]*\d+\W?$", "", name)
        if not numbers:
            return None
    return owners[name]


def _by_input_name(
    table: CsvTable, columns: Sequence[int], inputs: InputNames, owners: Mapping[str, Tensor]
) -> dict[Tensor, list[int]]:
    """A converter orders inputs as it likes, so several are told apart by name alone."""
    groups: dict[Tensor, list[int]] = {input: [] for input in inputs}
    for column in columns:
        if owner := _owner(normalized(table.name(column)), owners):
            groups[owner].append(column)
    for input, found in groups.items():
        if not found:
            name = inputs[input][-1]
            raise InputError(
                f"{table.path} has no column for the input {name!r}. With several inputs, a header "
                f"must name each column after its input: {name}_0, {name}_1 and so on."
            )
    return groups


def _in_numbered_order(
    table: CsvTable, columns: list[int], owners: Mapping[str, Tensor], warnings: list[str]
) -> list[int]:
    """Columns whose names differ only in their numbers are sorted among themselves.

    So x1,y1,x0,y0 becomes x0,y0,x1,y1. Numbers that are no positions, as in pm10,pm1, stay put.
    """
    names = {column: normalized(table.name(column)) for column in columns}
    numbers = {each: tuple(map(int, re.findall(r"\d{1,18}", names[each]))) for each in columns}
    series = defaultdict(list)
    for column in columns:
        series[_owner(names[column], owners) or re.sub(r"\d+", "0", names[column])].append(column)
    moves: dict[int, int] = {}
    unsure = []
    for stem, members in series.items():
        ordered = sorted(members, key=numbers.__getitem__)
        axes = zip(*map(numbers.__getitem__, members), strict=False)
        has_no_gaps = all(len(set(axis)) == max(axis) - min(axis) + 1 for axis in axes)
        if isinstance(stem, Tensor) or (has_no_gaps and not _LAG.search(stem)):
            moves |= zip(members, ordered, strict=True)
        elif members not in (ordered, ordered[::-1]):
            unsure += members
    if unsure:
        warnings.append(
            f"{table.path}: {text.listing(map(table.describe, unsure))} are read in the file's "
            "order, which is not that of their names. Give the model's in data.input_columns."
        )
    return [moves.get(column, column) for column in columns]


def _in_axis_order(table: CsvTable, columns: list[int], warnings: list[str]) -> list[int]:
    """Three columns whose names differ only in x, y and z are put in that order."""
    sensors: dict[tuple[str, ...], list[tuple[str, int]]] = defaultdict(list)
    for column in columns:
        if match := _AXIS.fullmatch(normalized(table.name(column))):
            sensors[match["before"], match["after"]].append((match["axis"], column))
    moves: dict[int, int] = {}
    for members in sensors.values():
        if sorted(axis for axis, _ in members) == ["x", "y", "z"] and members != sorted(members):
            ordered = [column for _, column in sorted(members)]
            moves |= zip((column for _, column in members), ordered, strict=True)
            warnings.append(
                f"{table.path}: {text.listing(map(table.describe, ordered))} are read in this "
                "order. If the model takes another, give it in data.input_columns."
            )
    return [moves.get(column, column) for column in columns]


def _width_error(
    table: CsvTable, columns: Sequence[int], left: Sequence[int], input: Tensor
) -> InputError:
    fix = "Each row must be one whole sample."
    if len(columns) > input.size:
        fix = (
            f"Name the labels, as in data.label_column={columns[-1] + 1}, and any others that "
            "the model does not take, as in data.skip_columns=1."
        )
        if len(columns) == 2 and table.delimiter == ",":
            fix += " A lone column of numbers needs decimal points, not commas."
    elif words := [column for column in left if column not in table.numeric]:
        fix += f" There are no numbers in {text.listing(map(table.describe, words))}."
    return InputError(
        f"{table.path} has {text.count(len(columns), 'column')} of numbers for the input "
        f"{input.name!r}, which takes {text.shape(input.free_shape)}. {fix}"
    )
