"""The samples in a folder, and the labels that its subfolders give them."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from quantlens._util.errors import InputError
from quantlens.data.readers.audio import AUDIO_ENDINGS
from quantlens.data.readers.image import IMAGE_ENDINGS
from quantlens.data.readers.numpy_files import FORMS
from quantlens.data.storage import opening
from quantlens.graph import Array

_ENDINGS = {".npy", *IMAGE_ENDINGS, *AUDIO_ENDINGS}
# Hidden files, and what macOS, Windows and network drives leave, which can be named like images.
_STRAY = (".", "__MACOSX", "$RECYCLE.BIN", "System Volume Information", "@eaDir")
_BESIDE_IMAGES = {"labels", "masks", "annotations"}


def read_folder(folder: Path, labels: Path | None = None) -> tuple[list[Path], Array | None]:
    """The files, with frame_9 before frame_10, and the name of each one's class folder.

    A folder of labels inside it holds no samples, though masks are images too.
    """
    from natsort import natsorted

    left_out = {labels.resolve()} - {folder.resolve()} if labels else set()
    paths = natsorted(sorted(_walk(folder, left_out)), key=Path.as_posix)
    if not paths:
        raise InputError(f"{folder} has no images, recordings or .npy files. {FORMS}")
    # An album has its cover, and a camera's folder its voice notes.
    recordings = [path for path in paths if path.suffix.lower() in AUDIO_ENDINGS]
    others = [path for path in paths if path.suffix.lower() not in AUDIO_ENDINGS]
    paths = max(others, recordings, key=len)
    for names in zip(*(path.parent.relative_to(folder).parts for path in paths), strict=False):
        # One folder around everything, as unpacking a zip leaves, is no class.
        if len(set(names)) > 1 or names[0].isdecimal():
            return paths, np.array(names)
    return paths, None


def _walk(folder: Path, left_out: set[Path]) -> Iterator[Path]:
    """Follows links to folders, though not in a circle."""
    with opening(folder):
        if (real := folder.resolve()) in left_out:
            return
        entries = list(os.scandir(folder))
        has_images = any(entry.name.lower() == "images" for entry in entries)
        for entry in entries:
            if entry.name.startswith(_STRAY) or (
                has_images and entry.name.lower() in _BESIDE_IMAGES
            ):
                continue
            path = folder / entry.name
            if entry.is_dir():
                yield from _walk(path, left_out | {real})
            elif path.suffix.lower() in _ENDINGS and (entry.is_file() or not path.exists()):
                yield path  # A link to nothing is kept, so that reading it names it.
