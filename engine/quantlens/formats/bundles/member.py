"""One file of a bundle, and copying it."""

import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from itertools import pairwise

from quantlens._util.progress import Progress
from quantlens.formats.refusals import Damage
from quantlens.graph import SourceFile, SourcePart

_PIECE_BYTES = 1 << 20


class Kind(StrEnum):
    MODEL = "model"
    TOKENIZER = "tokenizer"
    PACKED_TOKENIZER = "compressed tokenizer"
    OTHER = "other"


@dataclass(frozen=True)
class Member:
    name: str  # With those of the nested bundles that it is in, joined by slashes.
    kind: Kind
    source: SourcePart
    checksum: int | None = None  # A CRC-32, where the format has one.

    def pieces(self) -> Iterator[bytes]:
        """Its bytes. They are checked once the last has been read."""
        checksum = 0
        for piece in pieces_of(self.source):
            if self.checksum is not None:
                checksum = zlib.crc32(piece, checksum)
            yield piece
        if self.checksum not in (None, checksum):
            raise Damage(f"{self.name!r} does not match its checksum")

    def verify(self) -> None:
        for _ in self.pieces() if self.checksum is not None else ():
            pass


def pieces_of(source: SourceFile) -> Iterator[bytes]:
    with source.open() as stream:
        for start in range(0, source.size, _PIECE_BYTES):
            wanted = min(_PIECE_BYTES, source.size - start)
            if len(piece := stream.read(wanted)) != wanted:
                raise source.changed_error()
            yield piece


def reported(pieces: Iterable[bytes], size: int, progress: Progress) -> Iterator[bytes]:
    for number, piece in enumerate(pieces):
        progress.report("Writing the bundle", number * _PIECE_BYTES, size)
        yield piece


def check_places(places: Iterable[tuple[int, int]], size: int) -> None:
    """Each place is a start and an end. They must lie within `size`, and apart."""
    ordered = sorted(places)
    if (last := max((end for _, end in ordered), default=0)) > size:
        raise Damage(f"its contents run to byte {last:,}, but it has only {size:,}")
    if any(start > end for start, end in ordered):
        raise Damage("one of its parts ends before it starts")
    if any(end > start for (_, end), (start, _) in pairwise(ordered)):
        raise Damage("its parts overlap")
