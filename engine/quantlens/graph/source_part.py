"""A file inside a bundle, read where it lies."""

import io
from dataclasses import dataclass
from typing import Any, BinaryIO, Self

from quantlens._util.errors import InputError
from quantlens.graph.constant import SourceFile


@dataclass(frozen=True)
class SourcePart(SourceFile):
    """Its `path` leads through the bundle, as in hands.task/detector.tflite."""

    bundle: SourceFile  # The file on disk, however deep the part is nested.
    start: int  # In that file.

    @classmethod
    def of(cls, holder: SourceFile, name: str, start: int, size: int) -> Self:
        path = holder.path / name.lstrip("/")
        if isinstance(holder, SourcePart):
            return cls(path, size, holder.modified_ns, holder.bundle, holder.start + start)
        return cls(path, size, holder.modified_ns, holder, start)

    def open(self) -> BinaryIO:
        return io.BufferedReader(_Slice(self.bundle.open(), self.start, self.size))

    def changed_error(self) -> InputError:
        return self.bundle.changed_error()


class _Slice(io.RawIOBase):
    def __init__(self, stream: BinaryIO, start: int, size: int) -> None:
        self._stream, self._start, self._size, self._at = stream, start, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        position = offset + (0, self._at, self._size)[whence]
        if position < 0:
            raise OSError("it points before its own start")
        self._at = position
        return position

    def readinto(self, buffer: Any, /) -> int:
        self._stream.seek(self._start + self._at)
        piece = self._stream.read(max(0, min(len(buffer), self._size - self._at)))
        buffer[: len(piece)] = piece
        self._at += len(piece)
        return len(piece)

    def close(self) -> None:
        self._stream.close()
        super().close()
