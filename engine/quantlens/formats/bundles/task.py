"""MediaPipe's bundle: a zip whose members are stored as they are, so that they can be mapped."""

import math
import struct
import zipfile
from collections.abc import Mapping
from typing import BinaryIO

from quantlens._util.progress import Progress
from quantlens.formats import limits
from quantlens.formats.attachments import ZIP_ERRORS
from quantlens.formats.bundles.member import Kind, Member, check_places, pieces_of, reported
from quantlens.formats.encode import ALIGNMENT
from quantlens.formats.refusals import Damage, Unsupported
from quantlens.formats.schema import IDENTIFIERS
from quantlens.graph import SourceFile, SourcePart

MOST_ALIGNMENT = 16 * 1024

_MAGIC = b"PK\x03\x04"
_LOCAL_HEADER = struct.Struct("<4s22xHH")  # The magic, and the lengths of the name and the extras.
_PADDING = struct.Struct("<3H")  # The extra field of Android's zipalign: id, length, alignment.
_PADDING_ID = 0xD935
_TOKENIZERS = ("TOKENIZER_MODEL", "tokenizer.json", "tokenizer.model")


def is_zip(head: bytes) -> bool:
    """MediaPipe's tools align even the first member, by zeros before its header."""
    return head.lstrip(b"\0").startswith(_MAGIC)


def members(bundle: SourceFile) -> list[Member]:
    return [member for member, _ in _read(bundle)[0]]


def write(
    bundle: SourceFile, replaced: Mapping[str, SourceFile], stream: BinaryIO, progress: Progress
) -> None:
    entries, comment = _read(bundle)
    starts = (member.source.start for member, _ in entries)
    alignment = max(ALIGNMENT, math.gcd(MOST_ALIGNMENT, *starts))
    with zipfile.ZipFile(stream, "w") as archive:
        archive.comment = comment
        for member, info in entries:
            new = replaced.get(member.name)
            info.file_size = info.compress_size = size = (new or member.source).size
            is_large = (
                size > zipfile.ZIP64_LIMIT // 2
            )  # Sooner than zipfile would decide so itself.
            info.extra = b""
            used = stream.tell() + len(info.FileHeader(is_large)) + _PADDING.size
            zeros = bytes(-used % alignment)
            info.extra = _PADDING.pack(_PADDING_ID, 2 + len(zeros), alignment) + zeros
            with archive.open(info, "w", force_zip64=is_large) as content:
                pieces = pieces_of(new) if new else member.pieces()
                content.writelines(reported(pieces, size, progress))


def _read(bundle: SourceFile) -> tuple[list[tuple[Member, zipfile.ZipInfo]], bytes]:
    with bundle.open() as stream:
        head = stream.read(MOST_ALIGNMENT + len(_MAGIC))
        try:
            # MediaPipe compares names as bytes, and as UTF-8 they are written back unchanged.
            with zipfile.ZipFile(stream, metadata_encoding="utf-8") as archive:
                infos, comment = archive.infolist(), archive.comment
            limits.BUNDLE_MEMBERS.check(len(infos))
            starts = [_start(stream, info) for info in infos]
        except (*ZIP_ERRORS, struct.error, OverflowError):
            raise Damage("its list of files cannot be read") from None
        # What is cut short may end with the list of a zip inside it, which would pass for its own.
        if min((info.header_offset for info in infos), default=None) != head.find(_MAGIC):
            raise Damage("its list of files is missing")
        if compressed := [each for each in infos if each.compress_type and each.file_size]:
            raise Unsupported(
                f"{compressed[0].filename!r} is compressed, which MediaPipe refuses. Unzip it and "
                "open the model itself, or zip the files again with no compression (zip -0)"
            )
        pairs = list(zip(infos, starts, strict=True))
        check_places(((i.header_offset, start + i.file_size) for i, start in pairs), bundle.size)
        if len({info.filename for info in infos}) < len(infos):
            raise Damage("two of its files have one name")
        return [(_member(bundle, stream, info, start), info) for info, start in pairs], comment


def _start(stream: BinaryIO, info: zipfile.ZipInfo) -> int:
    stream.seek(info.header_offset)
    magic, name_bytes, extra_bytes = _LOCAL_HEADER.unpack(stream.read(_LOCAL_HEADER.size))
    if magic != _MAGIC or stream.read(name_bytes) != info.orig_filename.encode():
        raise ValueError
    if not info.compress_type and info.compress_size != info.file_size:
        raise ValueError
    info.compress_type = info.compress_type if info.file_size else zipfile.ZIP_STORED
    return int(stream.tell() + extra_bytes)


def _member(bundle: SourceFile, stream: BinaryIO, info: zipfile.ZipInfo, start: int) -> Member:
    """A language model's name has no ending, so a model is also known by its bytes."""
    name, kind = info.filename, Kind.OTHER
    stream.seek(start)
    identifier = stream.read(min(8, info.file_size))[4:]
    is_named = name.endswith(".tflite") and not name.startswith("__MACOSX/")
    if is_named or identifier == IDENTIFIERS["tflite"]:
        kind = Kind.MODEL
    elif name.rpartition("/")[2] in _TOKENIZERS:
        kind = Kind.TOKENIZER
    return Member(name, kind, SourcePart.of(bundle, name, start, info.file_size), info.CRC)
