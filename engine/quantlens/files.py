"""Replacing a file so that a failure leaves the earlier one whole."""

import errno
import os
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from quantlens.errors import InputError, JobError
from quantlens.temporary import temporary_folder


def check_target(target: Path, sources: Iterable[Path | None] = ()) -> None:
    """Refuse a hopeless target, or one of the job's `sources`, before slow work is spent on it."""
    try:
        if problem := _why_not_writable(target):
            raise InputError(f"Cannot write {target}: {problem}.")
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror}. Check the path.") from error
    for source in filter(None, sources):
        if _is_same_file(target, source):
            raise InputError(
                f"Writing {target} would overwrite {source.name}, a source of this job. "
                "Choose another name."
            )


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


def _is_same_file(one: Path, other: Path) -> bool:
    with suppress(OSError):  # Sees through links and letter case, but only where both exist.
        return one.samefile(other)
    return one.resolve() == other.resolve()


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield the path of a draft, which takes the place of `target` if the block succeeds."""
    check_target(target)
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
        step = "close any program that has it open" if error.errno == errno.EACCES else "make room"
        raise JobError(
            f"Cannot write {target}: {error.strerror}. Any earlier file is unchanged; "
            f"{step}, or choose another place."
        ) from error


def write_text(target: Path, content: str) -> None:
    with replacing(target) as draft:
        # A path's undecodable bytes reach a report as lone surrogates, which UTF-8 refuses.
        draft.write_text(content, encoding="utf-8", errors="backslashreplace", newline="")
