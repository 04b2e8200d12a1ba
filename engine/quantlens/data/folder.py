"""The samples in a folder, and the labels that its subfolders give them."""

import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from quantlens.data.arrays import FORMS
from quantlens.data.images import IMAGE_ENDINGS
from quantlens.data.stored import opening
from quantlens.errors import InputError
from quantlens.graph import Array

_ENDINGS = {".npy", *IMAGE_ENDINGS}
# Hidden files, and what macOS, Windows and network drives leave, which can be named like images.
_STRAY = (".", "__MACOSX", "$RECYCLE.BIN", "System Volume Information", "@eaDir")


def read_folder(folder: Path) -> tuple[list[Path], Array | None]:
    paths = sorted(_walk(folder, frozenset()), key=_in_counting_order)
    if not paths:
        raise InputError(f"{folder} has no images and no .npy files. {FORMS}")
    for names in zip(*(path.parent.relative_to(folder).parts for path in paths), strict=False):
        # One folder around everything, as unpacking a zip leaves, is no class.
        if len(set(names)) > 1 or names[0].isdecimal():
            return paths, class_numbers(names)
    return paths, None


def class_numbers(names: Sequence[str]) -> Array:
    """Numbers stand for themselves; other names count from 0, in sorted order."""
    if all(name.isdecimal() and len(name) < 10 for name in names):
        return np.array([int(name) for name in names])
    numbers = {name: at for at, name in enumerate(sorted(set(map(_composed, names))))}
    return np.array([numbers[_composed(name)] for name in names])


def _walk(folder: Path, above: frozenset[Path]) -> Iterator[Path]:
    """Follows links to folders, though not in a circle."""
    with opening(folder):
        if (real := folder.resolve()) in above:
            return
        for entry in list(os.scandir(folder)):
            if entry.name.startswith(_STRAY):
                continue
            path = folder / entry.name
            if entry.is_dir():
                yield from _walk(path, above | {real})
            elif path.suffix.lower() in _ENDINGS and (entry.is_file() or not path.exists()):
                yield path  # A link to nothing is kept, so that reading it names it.


def _composed(name: str) -> str:
    """macOS stores an accent apart from its letter, and the others do not."""
    return unicodedata.normalize("NFC", name)


def _in_counting_order(path: Path) -> tuple[list[str | int], Path]:
    """frame_9 comes before frame_10, which matters to a stream."""
    parts = re.split(r"(\d+)", _composed(path.as_posix()))
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], path
