"""LiteRT-LM's bundle: a flatbuffer that lists sections, each of which starts at a block.

Writing copies that header and changes only the sections' offsets, so it keeps unknown fields.
"""

import struct
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import BinaryIO, NamedTuple

from flatbuffers.table import Table

from quantlens._util.errors import InputError
from quantlens._util.progress import Progress
from quantlens.formats import fields, limits
from quantlens.formats.bundles.member import Kind, Member, check_places, pieces_of, reported
from quantlens.formats.refusals import Damage, Unsupported
from quantlens.graph import SourceFile, SourcePart

MAGIC = b"LITERTLM"

_PREAMBLE = struct.Struct("<8s3I4xQ")  # The magic, the version's three numbers, the header's end.
_OFFSET = struct.Struct("<Q")
_MAJOR_VERSION = 1
_BLOCK_BYTES = 16 * 1024  # The runtime maps each section, and pages can be this large.

# The position of each field in its table, in litertlm_header_schema.fbs.
_ROOT_SECTIONS, _SECTIONS_OBJECTS = 1, 0
_SECTION_ITEMS, _SECTION_BEGIN, _SECTION_END, _SECTION_TYPE = 0, 1, 2, 3
_ITEM_KEY, _ITEM_VALUE_TYPE, _ITEM_VALUE = 0, 1, 2
_STRING_VALUE = 9  # Of the union VData.
# By AnySectionDataType.
_CONTENTS = {
    3: ("model", Kind.MODEL),
    4: ("tokenizer", Kind.TOKENIZER),
    5: ("metadata", Kind.OTHER),
    6: ("tokenizer", Kind.PACKED_TOKENIZER),
    7: ("weights", Kind.OTHER),
}


class _Section(NamedTuple):
    member: Member
    offset_fields: tuple[int, ...]  # Where the header holds its start and its end.


def members(bundle: SourceFile) -> list[Member]:
    return [each.member for each in _read(bundle)[1]]


def write(
    bundle: SourceFile, replaced: Mapping[str, SourceFile], stream: BinaryIO, progress: Progress
) -> None:
    header, sections = _read(bundle)
    stream.write(header)
    for member, offset_fields in sorted(sections, key=lambda each: each.member.source.start):
        stream.write(bytes(-stream.tell() % _BLOCK_BYTES))
        start, source = stream.tell(), replaced.get(member.name, member.source)
        stream.writelines(reported(pieces_of(source), source.size, progress))
        for field, offset in zip(offset_fields, (start, stream.tell()), strict=True):
            _OFFSET.pack_into(header, field, offset)
    stream.seek(0)
    stream.write(header)


def _read(bundle: SourceFile) -> tuple[bytearray, list[_Section]]:
    try:
        with bundle.open() as stream:
            header = bytearray(stream.read(_PREAMBLE.size))
            _, major, minor, _, end = _PREAMBLE.unpack(header)
            if major != _MAJOR_VERSION:
                raise Unsupported(
                    f"it is a LiteRT-LM file of version {major}.{minor}, and only version "
                    f"{_MAJOR_VERSION} is known. If the file is sound, upgrade Quantlens"
                )
            check_places([(_PREAMBLE.size, end)], bundle.size)
            limits.BUNDLE_HEADER_BYTES.check(end)
            header += stream.read(end - _PREAMBLE.size)
        sections = list(_sections(bundle, bytes(header)))
    except fields.ABSENT_OR_DAMAGED as error:
        if isinstance(error, InputError):
            raise
        raise Damage("its header cannot be read") from None
    parts = (each.member.source for each in sections)
    check_places([(0, end), *((each.start, each.start + each.size) for each in parts)], bundle.size)
    return header, sections


def _sections(bundle: SourceFile, header: bytes) -> Iterator[_Section]:
    listed = fields.child(fields.root(header, _PREAMBLE.size), _ROOT_SECTIONS)
    limits.BUNDLE_MEMBERS.check(fields.length(listed, _SECTIONS_OBJECTS))
    counts = Counter[str]()
    for table in fields.tables(listed, _SECTIONS_OBJECTS):
        places = [fields.position(table, each) for each in (_SECTION_BEGIN, _SECTION_END)]
        start, end = (_OFFSET.unpack_from(header, each)[0] for each in places)
        name, kind = _CONTENTS.get(fields.byte(table, _SECTION_TYPE), ("data", Kind.OTHER))
        if owner := _model_type(table):
            name = owner if kind is Kind.MODEL else f"{owner}.{name}"
        counts[name] += 1
        name += f".{counts[name]}" if counts[name] > 1 else ""
        member = Member(name, kind, SourcePart.of(bundle, name, start, end - start))
        yield _Section(member, tuple(places))


def _model_type(section: Table) -> str:
    """The role by which the runtime asks for a model, such as tf_lite_prefill_decode."""
    limits.BUNDLE_MEMBERS.check(fields.length(section, _SECTION_ITEMS))
    for item in fields.tables(section, _SECTION_ITEMS):
        is_text = fields.byte(item, _ITEM_VALUE_TYPE) == _STRING_VALUE
        if is_text and fields.string(item, _ITEM_KEY) == "model_type":
            return fields.string(fields.child(item, _ITEM_VALUE), 0)
    return ""
