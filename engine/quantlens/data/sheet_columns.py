"""Which columns of a CSV file feed which input, and which holds the labels."""

import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from quantlens import text
from quantlens.data.sheet import LABEL_NAMES, Sheet
from quantlens.data.stored import StoredArray
from quantlens.errors import InputError
from quantlens.graph import Array, Tensor
from quantlens.recipe import Settings

_ROW_NUMBERS = ("", "Unnamed: 0")  # What pandas and R call the first column, which counts rows.


class Assigned(NamedTuple):
    arrays: dict[Tensor, StoredArray]
    labels: Array | None
    lines: StoredArray
    warnings: list[str]


def assign_columns(
    sheet: Sheet, inputs: Mapping[Tensor, Sequence[str]], settings: Settings
) -> Assigned:
    """`inputs` has the names that each answers to."""
    skipped = {_find(sheet, each, "data.skip_columns") for each in settings.data_skip_columns}
    if sheet.names and sheet.names[0] in _ROW_NUMBERS:
        skipped.add(0)
    left = [column for column in sheet.has_numbers if column not in skipped]
    label = _label_column(sheet, left, inputs, settings.data_label_column)
    left = [column for column in left if column != label]
    numeric = [column for column in left if sheet.has_numbers[column]]
    groups = _grouped(sheet, numeric, inputs)
    shapes = {input: _row_shape(len(columns), input) for input, columns in groups.items()}
    arrays = {}
    for input, shape in shapes.items():
        if shape is None:
            raise _misfit(sheet, groups[input], left, input)
        rows, lines = sheet.numbers(tuple(groups[input]))
        arrays[input] = replace(rows, shape=(len(rows), *shape))
    warnings = []
    if unused := sorted(set(left).difference(*groups.values())):
        warnings.append(
            f"{sheet.path}: no input takes {text.listing(map(sheet.title, unused))}. Name labels "
            "in data.label_column, and what is to be left out in data.skip_columns."
        )
    return Assigned(arrays, None if label is None else sheet.labels(label), lines, warnings)


def _key(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _find(sheet: Sheet, wanted: str, setting: str) -> int:
    """By its name, or else by its number, from 1."""
    for keys in list(map(_key, sheet.names)), [str(at + 1) for at in range(sheet.width)]:
        if _key(wanted) in keys:
            return keys.index(_key(wanted))
    raise InputError(
        f"{setting} names {wanted!r}, but {sheet.path} has no such column. Give a name from its "
        f"header, or a number from 1 to {sheet.width}.{text.suggestion(wanted, sheet.names)}"
    )


def _label_column(
    sheet: Sheet, columns: Sequence[int], inputs: Mapping[Tensor, Sequence[str]], wanted: str
) -> int | None:
    if wanted not in ("auto", "none"):
        column = _find(sheet, wanted, "data.label_column")
        return column if column in sheet.has_numbers else None
    names = set(LABEL_NAMES)
    # y is also a sensor's second axis, so it is a label only where the model has no use for it.
    width = sum(sheet.has_numbers[column] for column in columns)
    if len(inputs) > 1 or _row_shape(width, next(iter(inputs))) is None:
        names.add("y")
    names -= {_key(name) for each in inputs.values() for name in each}
    found = (column for column in columns if _key(sheet.name(column)) in names)
    return next(found, None) if wanted == "auto" else None


def _grouped(
    sheet: Sheet, columns: Sequence[int], inputs: Mapping[Tensor, Sequence[str]]
) -> dict[Tensor, list[int]]:
    """A converter orders inputs as it likes, so several are told apart by name alone."""
    if len(inputs) == 1:
        return {next(iter(inputs)): list(columns)}
    owners = {_key(name): input for input, names in inputs.items() for name in names}
    groups: dict[Tensor, list[int]] = {input: [] for input in inputs}
    for column in columns:
        name = _key(sheet.name(column))
        if owner := owners.get(name) or owners.get(re.sub(r"[\W_]*\d+\]?$", "", name)):
            groups[owner].append(column)
    for input, found in groups.items():
        if not found:
            name = inputs[input][-1]
            raise InputError(
                f"{sheet.path} has no column for the input {name!r}. With several inputs, a header "
                f"must name each column after its input: {name}_0, {name}_1 and so on."
            )
    return groups


def _row_shape(width: int, input: Tensor) -> tuple[int, ...] | None:
    """The row fills the input, or one place of its batch, with the last axis counting fastest."""
    shape = input.free_shape[1:]
    if width == input.size:
        return input.shape
    if width and shape.count(-1) == 1 and input.size and width % -math.prod(shape) == 0:
        return tuple(width // -math.prod(shape) if size == -1 else size for size in shape)
    return shape if shape and -1 not in shape and width == math.prod(shape) else None


def _misfit(sheet: Sheet, columns: Sequence[int], left: Sequence[int], input: Tensor) -> InputError:
    fix = "Each row must be one whole sample."
    words = [column for column in left if not sheet.has_numbers[column]]
    if len(columns) > input.size:
        fix = (
            f"Name the labels, as in data.label_column={columns[-1] + 1}, and any others that "
            "the model does not take, as in data.skip_columns=1."
        )
        if len(columns) == 2 and sheet.delimiter == ",":
            fix += " A lone column of numbers needs decimal points, not commas."
    elif words:
        fix += f" There is text in {text.listing(map(sheet.title, words))}."
    return InputError(
        f"{sheet.path} has {text.count(len(columns), 'column')} of numbers for the input "
        f"{input.name!r}, which takes {text.shape(input.free_shape)}. {fix}"
    )
