"""Samples that stay on disk, so that memory does not grow with their number."""

import math
import os
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, Literal

import numpy as np

from quantlens.errors import InputError
from quantlens.graph import Array
from quantlens.graph.constant import SourceFile
from quantlens.temporary import needing_room

Reader = Callable[[int, int], bytes]  # So many bytes from an offset.

_IN_MEMORY, _SLAB = 1 << 22, 1 << 16


@contextmanager
def opening(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot open {path}: {error.strerror or error}. Check the path."
        ) from error


def source_file(path: Path) -> SourceFile:
    with opening(path), path.open("rb") as stream:
        status = os.fstat(stream.fileno())
    return SourceFile(path.resolve(), status.st_size, status.st_mtime_ns)


def in_place(source: SourceFile, start: int) -> Reader:
    def read(offset: int, count: int) -> bytes:
        # Read, not mapped: touching a map of a file that was cut short kills the process.
        with opening(source.path), source.open() as stream:
            stream.seek(start + offset)
            if len(content := stream.read(count)) != count:
                raise source.changed_error()
        return content

    return read


class Spool:
    """A working copy. A large one goes to a file with no name, which not even a kill leaves."""

    def __init__(self) -> None:
        self.size = 0
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        self._lock = threading.Lock()
        weakref.finalize(self, _discard, self._file)

    def write(self, content: bytes, offset: int | None = None) -> None:
        """At the end, unless there is an offset."""
        offset = self.size if offset is None else offset
        self.size = max(self.size, offset + len(content))
        with needing_room():
            self._file.seek(offset)
            self._file.write(content)
            self._file.flush()

    def read(self, offset: int, count: int) -> bytes:
        with self._lock:
            self._file.seek(offset)
            return self._file.read(count)


def _discard(file: IO[bytes]) -> None:
    with suppress(OSError):  # Closing tries once more to write what a full disk refused.
        file.close()


@dataclass(frozen=True, eq=False)
class StoredArray:
    """Gives one row of its first axis at a time, to any thread."""

    read: Reader
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    order: Literal["C", "F"] = "C"  # Within a row.
    copy_of: SourceFile | None = None  # Results must be those of the file that is there now.

    # The first row and the bytes of the last read, replaced as one.
    _slab: list[tuple[int, bytes]] = field(default_factory=lambda: [(0, b"")], init=False)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: int) -> Array:
        index, shape = range(self.shape[0])[index], self.shape[1:]
        size, (first, slab) = math.prod(shape) * self.dtype.itemsize, self._slab[0]
        # A slab's first row is always read afresh, so that a new pass notices a changed file.
        if not 0 < (index - first) * size < len(slab):
            if self.copy_of:
                self.copy_of.open().close()
            rows = min(self.shape[0] - index, _SLAB // max(size, 1) + 1)
            self._slab[0] = first, slab = index, self.read(index * size, rows * size)
        return np.ndarray(shape, self.dtype, slab, (index - first) * size, order=self.order)


class Collected:
    """Samples from an iterator, which may differ in shape."""

    def __init__(self) -> None:
        self._spool = Spool()
        self._places: list[tuple[int, tuple[int, ...], np.dtype[Any]]] = []

    def append(self, sample: Array) -> None:
        self._places.append((self._spool.size, sample.shape, sample.dtype))
        self._spool.write(sample.tobytes())

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, index: int) -> Array:
        offset, shape, dtype = self._places[index]
        return np.ndarray(shape, dtype, self._spool.read(offset, math.prod(shape) * dtype.itemsize))
