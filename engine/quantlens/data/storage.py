"""Samples that stay on disk, so that memory does not grow with their number."""

import math
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, Literal, Protocol

import numpy as np

from quantlens._util.errors import InputError
from quantlens._util.temporary import needing_room
from quantlens.graph import Array
from quantlens.graph.constant import SourceFile

Reader = Callable[[int, int], bytes]  # Takes an offset and a number of bytes.

_IN_MEMORY, _READ_AHEAD = 1 << 22, 1 << 16


class Column(Protocol):
    """The values of one input, or the labels, with one item for each sample.

    An item is an array, or the path of a file that is read when the sample is needed.
    """

    def __len__(self) -> int: ...

    def __getitem__(self, index: int, /) -> Any: ...


@contextmanager
def opening(path: Path) -> Iterator[None]:
    """Turns a failure to read this path into an error for the user."""
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot open {path}: {error.strerror or error}. Check the path."
        ) from error


def source_file(path: Path) -> SourceFile:
    with opening(path):
        return SourceFile.at(path.resolve())


def file_reader(source: SourceFile, start: int) -> Reader:
    def read(offset: int, count: int) -> bytes:
        # Read, not mapped: touching a map of a file that was cut short kills the process.
        with opening(source.path), source.open() as stream:
            stream.seek(start + offset)
            if len(content := stream.read(count)) != count:
                raise source.changed_error()
        return content

    return read


class Spool:
    """Temporary bytes. Many go to a nameless file, which is gone even if the process is killed."""

    def __init__(self) -> None:
        self.size = 0
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        self._lock = threading.Lock()
        weakref.finalize(self, _discard, self._file)

    def write(self, content: bytes, offset: int | None = None) -> None:
        """Appends, unless an offset is given."""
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
class LazyArray:
    """An array on disk, read one index of its first axis at a time. Any thread may read it."""

    read: Reader
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    order: Literal["C", "F"] = "C"  # Within a row.
    copy_of: SourceFile | None = None  # Reading fails once this file has changed.

    # The first row and the bytes of the last read, replaced as one.
    _buffer: list[tuple[int, bytes]] = field(default_factory=lambda: [(0, b"")], init=False)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: int) -> Array:
        index, shape = range(self.shape[0])[index], self.shape[1:]
        size, (first, buffer) = math.prod(shape) * self.dtype.itemsize, self._buffer[0]
        # A buffer's first row is always read afresh, so that a new pass notices a changed file.
        if not 0 < (index - first) * size < len(buffer):
            if self.copy_of:
                self.copy_of.open().close()
            rows = min(self.shape[0] - index, _READ_AHEAD // max(size, 1) + 1)
            self._buffer[0] = first, buffer = index, self.read(index * size, rows * size)
        return np.ndarray(shape, self.dtype, buffer, (index - first) * size, order=self.order)


class SpooledSamples:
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
