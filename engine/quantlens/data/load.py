"""Opening samples in files, folders and Python objects, before any model is considered."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from quantlens.data.arrays import ONLY_INPUT, read_arrays
from quantlens.data.folder import read_folder
from quantlens.data.images import IMAGE_ENDINGS
from quantlens.data.sheet import SHEET_ENDINGS, Sheet
from quantlens.data.stored import Collected, StoredArray, opening
from quantlens.errors import InputError
from quantlens.graph import Array

DataSource = str | os.PathLike[str] | Mapping[str, Any] | Iterable[Any]
# The first axis counts samples. A path stands for a sample that is read when it is needed.
Column = Array | StoredArray | Collected | list[Array] | list[Path]

LABELS = "y"
DATA_ENDINGS = {".npz", ".npy", *SHEET_ENDINGS}


@dataclass(frozen=True, eq=False)
class RawData:
    name: str
    columns: Mapping[str | int, Column]  # By an input's name, or by its position.
    path: Path | None = None
    sheet: Sheet | None = None  # In place of columns: only a model can tell how its own divide.
    chosen: Callable[[int], Sequence[int]] = range  # Of so many rows, those to use, in order.

    @property
    def files(self) -> tuple[Path, ...]:
        """Every file that the samples are read from, those inside a folder too."""
        rows = (
            row for column in self.columns.values() if isinstance(column, list) for row in column
        )
        listed = tuple(row for row in rows if isinstance(row, Path))
        return listed or ((self.path,) if self.path else ())


def load_data(source: DataSource) -> RawData:
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        with opening(path):
            if path.suffix.lower() in SHEET_ENDINGS and not path.is_dir():
                return RawData(str(path), {}, path, Sheet(path))
            return RawData(str(path), _columns_at(path), path)
    if isinstance(source, Mapping):
        return RawData("The data", {key: _column(values) for key, values in source.items()})
    if isinstance(source, np.ndarray):
        return RawData("The data", {ONLY_INPUT: _column(source)})
    if not isinstance(source, Iterable):
        raise InputError("data must be a path, a mapping of input names to arrays, or samples.")
    return RawData("The data", _gathered(source))


def _columns_at(path: Path) -> dict[str | int, Column]:
    if path.is_dir():
        paths, labels = read_folder(path)
        return {ONLY_INPUT: paths} if labels is None else {ONLY_INPUT: paths, LABELS: labels}
    if path.suffix.lower() in IMAGE_ENDINGS:
        return {ONLY_INPUT: [path]}
    return dict(read_arrays(path).items())


def _column(values: Any) -> Column:
    """Lists stay lists, since their samples may differ in length."""
    if isinstance(values, list | tuple):
        return [_array(each) for each in values]
    return array if (array := _array(values)).ndim else []


def _array(values: Any) -> Array:
    try:
        array = np.asarray(values)
        array = np.array(array.tolist()) if array.dtype.hasobject else array
    except ValueError as error:
        raise InputError(f"The data has a sample that is not an array: {error}") from error
    if array.dtype.hasobject:
        raise InputError("The data holds objects that are neither numbers nor text. Give arrays.")
    return array


def _gathered(samples: Iterable[Any]) -> dict[str | int, Column]:
    """A sample is an array, a mapping by input name, or a list with an array for each input."""
    columns: dict[str | int, Collected] = defaultdict(Collected)
    for sample in samples:
        if isinstance(sample, Mapping):
            values = dict(sample)
        elif isinstance(sample, list | tuple) and all(hasattr(each, "shape") for each in sample):
            values = dict(enumerate(sample))
        else:
            values = {ONLY_INPUT: sample}
        for key, value in values.items():
            columns[key].append(_array(value))
    if not columns:
        raise InputError("The data has no samples. A generator can be read only once.")
    return dict(columns)
