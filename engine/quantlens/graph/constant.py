"""Lazy bytes: a place in the source file, or a function of other constants."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, Self, TypeVar, cast

import numpy as np

from quantlens._util.errors import InputError
from quantlens.graph.encoding import Array

T = TypeVar("T")

CHUNK_BYTES = 1 << 19  # Small enough for the work on a piece to stay in the cache.


@dataclass(frozen=True)
class SourceFile:
    """A model file as it was when it was opened."""

    path: Path
    size: int
    modified_ns: int

    @classmethod
    def at(cls, path: Path) -> "SourceFile":
        """Raises OSError if it cannot be read."""
        with path.open("rb") as stream:
            status = os.fstat(stream.fileno())
        return SourceFile(path, status.st_size, status.st_mtime_ns)

    def open(self) -> BinaryIO:
        try:
            stream = self.path.open("rb")
        except OSError as error:
            raise self.changed_error() from error
        status = os.fstat(stream.fileno())
        if (status.st_size, status.st_mtime_ns) != (self.size, self.modified_ns):
            stream.close()
            raise self.changed_error()
        return stream

    def changed_error(self) -> InputError:
        return InputError(f"{self.path} has changed or gone since it was opened. Open it again.")


class Constant(ABC):
    """Tensors that share a buffer share one of these."""

    def __init__(self, nbytes: int) -> None:
        self.nbytes = nbytes
        self._memo: dict[Hashable, Any] = {}

    @abstractmethod
    def chunks(self, row_bytes: int = 1) -> Iterator[Array]:
        """The bytes in order, in pieces that end between rows."""

    def read(self) -> Array:
        pieces = list(self.chunks(max(self.nbytes, 1)))
        return pieces[0] if len(pieces) == 1 else np.concatenate([np.empty(0, np.uint8), *pieces])

    def memo(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Keep a small summary of the bytes, so that planning again does not read them again."""
        if key not in self._memo:
            self._memo[key] = compute()
        return cast(T, self._memo[key])


class FileConstant(Constant):
    def __init__(self, source: SourceFile, offset: int, nbytes: int) -> None:
        super().__init__(nbytes)
        self._source = source
        self.offset = offset

    def chunks(self, row_bytes: int = 1) -> Iterator[Array]:
        step = max(1, CHUNK_BYTES // row_bytes) * row_bytes
        # Read, not mapped: touching a map of a file that was cut short kills the process.
        with self._source.open() as stream:
            stream.seek(self.offset)
            for start in range(0, self.nbytes, step):
                wanted = min(step, self.nbytes - start)
                piece = stream.read(wanted)
                if len(piece) != wanted:
                    raise self._source.changed_error()
                yield np.frombuffer(piece, np.uint8)


class ComputedConstant(Constant):
    """`produce` runs at every read, and yields arrays of whole rows."""

    def __init__(self, nbytes: int, produce: Callable[[], Iterable[Array]]) -> None:
        super().__init__(nbytes)
        self._produce = produce

    @classmethod
    def holding(cls, values: Array) -> Self:
        return cls(values.nbytes, lambda: [values])

    def chunks(self, row_bytes: int = 1) -> Iterator[Array]:
        for piece in self._produce():
            yield np.ascontiguousarray(piece).reshape(-1).view(np.uint8)
