"""Folders that last as long as their work. What a killed process leaves, the next one removes."""

import os
import secrets
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from quantlens._util.errors import JobError

_PREFIX = ".quantlens-"
_FILES, _LOCK = "files", "lock"
_CLAIMED = "claimed"  # Made once the lock is held, so that a sweep spares a folder being made.

_in_use: set[Path] = set()


def locked(path: Path) -> BinaryIO:
    """Holds a lock until it is closed, or its process ends in any way. OSError if it is taken."""
    # Not the filelock package, whose import would add a tenth of a second to every command.
    stream = path.open("ab")
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(stream.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        stream.close()
        raise
    return stream


@contextmanager
def temporary_folder(parent: Path, mode: int = 0o777) -> Iterator[Path]:
    sweep(parent)
    folder, lock = parent / f"{_PREFIX}{secrets.token_hex(6)}", None
    try:
        folder.mkdir(mode)
        _in_use.add(folder)
        with suppress(OSError):  # Some network drives have no locks. It is then never swept.
            lock = locked(folder / _LOCK)
            (folder / _CLAIMED).touch()
        (folder / _FILES).mkdir()
        yield folder / _FILES
    finally:
        _in_use.discard(folder)
        if lock:
            lock.close()
        _remove(folder)


@contextmanager
def private_folder() -> Iterator[Path]:
    """A folder in TMPDIR that other users cannot read."""
    with ExitStack() as stack:
        with needing_room():
            folder = stack.enter_context(temporary_folder(Path(tempfile.gettempdir()), 0o700))
        yield folder


@contextmanager
def needing_room() -> Iterator[None]:
    """Turn a failed write to TMPDIR into a JobError."""
    try:
        yield
    except OSError as error:
        raise JobError(
            f"Cannot write a working copy in {tempfile.tempdir or 'any folder'}: "
            f"{error.strerror}. Make room there, or point TMPDIR elsewhere."
        ) from error


def parents_in_use() -> set[Path]:
    """The folders that hold this process's temporary folders."""
    return {folder.parent for folder in _in_use.copy()}


def sweep(parent: Path) -> None:
    """Remove the temporary folders here that no living process holds."""
    for folder in parent.glob(f"{_PREFIX}*"):
        with suppress(OSError):
            if not folder.is_symlink() and (folder / _CLAIMED).exists():
                locked(folder / _LOCK).close()
                _remove(folder)


def _remove(folder: Path) -> None:
    """The claim goes last: Windows keeps a file that is in use, and a later sweep must find it."""
    shutil.rmtree(folder / _FILES, ignore_errors=True)
    if not os.path.lexists(folder / _FILES):
        shutil.rmtree(folder, ignore_errors=True)
