"""Reading samples from files, folders and Python objects, before any model is considered."""

import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from quantlens.data.images import IMAGE_ENDINGS
from quantlens.errors import InputError
from quantlens.graph import Array

DataSource = str | os.PathLike[str] | Mapping[str, Any] | Iterable[Any]
# The first axis counts samples. A path stands for a sample that is read when it is needed.
Column = Array | list[Array] | list[Path]

ONLY_INPUT = "x"
LABELS = "y"

_FORMS = "Data is an .npz or .npy file, or a folder of images or of .npy files."


@dataclass(frozen=True, eq=False)
class RawData:
    name: str
    columns: Mapping[str | int, Column]  # By an input's name, or by its position.
    path: Path | None = None
    chosen: Callable[[int], Sequence[int]] = range  # Of so many rows, those to use, in order.


def load_data(source: DataSource) -> RawData:
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        return RawData(str(path), _folder(path) if path.is_dir() else read_arrays(path), path)
    if isinstance(source, Mapping):
        return RawData("The data", {key: _column(values) for key, values in source.items()})
    if isinstance(source, np.ndarray):
        return RawData("The data", {ONLY_INPUT: source})
    if not isinstance(source, Iterable):
        raise InputError("data must be a path, a mapping of input names to arrays, or samples.")
    return RawData("The data", _gathered(source))


def read_arrays(path: Path) -> dict[str | int, Column]:
    try:
        with path.open("rb") as stream:
            loaded = np.load(stream, allow_pickle=False)
            return {ONLY_INPUT: loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except OSError as error:
        raise InputError(
            f"Cannot open {path}: {error.strerror or error}. Check the path."
        ) from error
    except EOFError as error:
        raise InputError(f"{path} is empty. {_FORMS}") from error
    except (ValueError, zipfile.BadZipFile, zlib.error, TokenError) as error:
        if "Object arrays" in str(error):
            cause = "holds pickled objects, which can run code. Save plain numeric arrays."
        elif "pickle" in str(error):
            cause = f"is not a NumPy file. {_FORMS}"
        else:
            cause = f"is cut short or damaged ({error}). Save it again."
        raise InputError(f"{path} {cause}") from error


def _folder(folder: Path) -> dict[str | int, Column]:
    endings = {".npy", *IMAGE_ENDINGS}
    paths = sorted(
        (
            path
            for path in folder.rglob("*")
            if path.suffix.lower() in endings
            and path.is_file()
            and not any(part.startswith(".") for part in path.relative_to(folder).parts)
        ),
        key=_in_counting_order,
    )
    if not paths:
        raise InputError(f"{folder} has no images and no .npy files. {_FORMS}")
    columns: dict[str | int, Column] = {ONLY_INPUT: paths}
    if all(path.parent != folder for path in paths):
        names = [path.relative_to(folder).parts[0] for path in paths]
        numbered = all(name.isdecimal() for name in names)
        columns[LABELS] = (
            np.array(names, int) if numbered else np.unique(names, return_inverse=True)[1]
        )
    return columns


def _in_counting_order(path: Path) -> list[str | int]:
    """frame_9 comes before frame_10, which matters to a stream."""
    parts = re.split(r"(\d+)", path.as_posix())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def _column(values: Any) -> Column:
    """Lists stay lists, since their samples may differ in length."""
    return [_array(each) for each in values] if isinstance(values, list | tuple) else _array(values)


def _array(values: Any) -> Array:
    try:
        return np.array(values)  # A copy: generators often fill one buffer again and again.
    except ValueError as error:
        raise InputError(f"The data has a sample that is not an array: {error}") from error


def _gathered(samples: Iterable[Any]) -> dict[str | int, Column]:
    """A sample is an array, a mapping by input name, or a list with an array for each input."""
    columns: dict[str | int, list[Array]] = {}
    for sample in samples:
        if isinstance(sample, Mapping):
            values = dict(sample)
        elif isinstance(sample, list | tuple) and all(hasattr(each, "shape") for each in sample):
            values = dict(enumerate(sample))
        else:
            values = {ONLY_INPUT: sample}
        for key, value in values.items():
            columns.setdefault(key, []).append(_array(value))
    if not columns:
        raise InputError("The data has no samples. A generator can be read only once.")
    return dict(columns)
