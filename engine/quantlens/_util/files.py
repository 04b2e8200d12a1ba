"""Writing a user's files. No input is overwritten, and a failure leaves the earlier file whole."""

import errno
import os
import shutil
import stat
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from quantlens._util.errors import InputError, JobError
from quantlens._util.temporary import temporary_folder


@dataclass(frozen=True)
class Writer:
    """The only way to write a file. It cannot be made without the files that the job reads."""

    inputs: tuple[Path, ...]
    recipe: Path | None = None  # An input too, except to the writer that `for_recipe` gives.

    def protecting(self, *inputs: Path) -> Self:
        return replace(self, inputs=(*self.inputs, *inputs))

    def for_recipe(self) -> Self:
        """For saving a recipe, which may replace the file that it was read from."""
        return replace(self, recipe=None)

    def check(self, target: Path) -> None:
        """Refuse an unwritable target, or one that is an input. Call it before slow work."""
        try:
            if problem := _why_not_writable(target):
                raise InputError(f"Cannot write {target}: {problem}.")
        except OSError as error:
            raise InputError(f"Cannot write {target}: {error.strerror}. Check the path.") from error
        identity = _identity(target)
        for source in filter(None, (*self.inputs, self.recipe)):
            if _identity(source) == identity:
                raise InputError(
                    f"Writing {target} would overwrite {source.name}, a source of this job. "
                    "Choose another name."
                )

    @contextmanager
    def replacing(self, target: Path) -> Iterator[Path]:
        """Yield the path of a draft, which takes the place of `target` if the block succeeds."""
        self.check(target)
        real = target.resolve()  # Writing through a link keeps the link.
        try:
            with temporary_folder(real.parent) as folder:
                draft = folder / "draft"
                yield draft
                with draft.open("rb+") as stream:  # Windows flushes only what is open for writing.
                    os.fsync(stream.fileno())
                with suppress(OSError):  # There may be no earlier file, or no modes on this drive.
                    shutil.copymode(real, draft)
                draft.replace(real)
        except OSError as error:
            # Windows denies access to a file that another program has open.
            is_denied = error.errno == errno.EACCES
            step = "close any program that has it open" if is_denied else "make room"
            raise JobError(
                f"Cannot write {target}: {error.strerror}. Any earlier file is unchanged; "
                f"{step}, or choose another place."
            ) from error

    def write_text(self, target: Path, content: str) -> None:
        with self.replacing(target) as draft:
            # A path's undecodable bytes reach a report as lone surrogates, which UTF-8 refuses.
            draft.write_text(content, encoding="utf-8", errors="backslashreplace", newline="")


def _why_not_writable(target: Path) -> str | None:
    with suppress(FileNotFoundError, NotADirectoryError):
        mode = target.stat().st_mode
        if not stat.S_ISREG(mode):  # Replacing /dev/null would destroy it.
            kind = "a folder" if stat.S_ISDIR(mode) else "a device or a pipe"
            return f"it is {kind}. Give the name of a file to write"
        if not os.access(target, os.W_OK):
            return "it is read-only. Choose another name or place"
    folder = target.resolve().parent
    if not folder.is_dir():
        return f"there is no folder {folder}. Create it"
    if not os.access(folder, os.W_OK):
        return "its folder is read-only. Choose another place"
    return None


def _identity(path: Path) -> Hashable:
    """Equal for all the names of one file: its links, and its spellings in another letter case."""
    with suppress(OSError):
        status = path.stat()
        if status.st_ino:  # Some network drives give every file the number 0.
            return status.st_dev, status.st_ino
    return os.path.realpath(path)
