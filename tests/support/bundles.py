"""Bundles, written as their makers' tools write them, and read back without the engine."""

import io
import struct
import zipfile
import zlib

import flatbuffers
from flatbuffers.table import Table

BLOCK = 16 * 1024
MODEL, SENTENCE_PIECES, METADATA, PACKED_TOKENIZER = 3, 4, 5, 6


def task_bytes(members, alignment=4):
    """Zeros before each header align the member, the first one too."""
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, content in members.items():
            stream.write(bytes(alignment - (stream.tell() + 30 + len(name.encode())) % alignment))
            archive.start_dir = stream.tell()
            archive.writestr(zipfile.ZipInfo(name, (2024, 5, 6, 7, 8, 10)), content)
    return stream.getvalue()


def task_members(content):
    """Each name, with its bytes, its date and where its bytes start."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        assert not any(each.compress_type for each in archive.infolist())
        return {
            each.filename: (archive.read(each), each.date_time, _start(content, each))
            for each in archive.infolist()
        }


def _start(content, info):
    return (
        info.header_offset + 30 + sum(struct.unpack_from("<HH", content, info.header_offset + 26))
    )


def packed(tokenizer):
    return struct.pack("<Q", len(tokenizer)) + zlib.compress(tokenizer)


def litertlm_bytes(sections):
    """Each section is its type, its model_type or None, and its bytes."""
    builder, objects, body = flatbuffers.Builder(), [], b""

    def table(*slots):
        builder.StartObject(len(slots))
        for at, (kind, value) in enumerate(slots):
            getattr(builder, f"Prepend{kind}Slot")(at, value, 0)
        return builder.EndObject()

    def vector(tables):
        builder.StartVector(4, len(tables), 4)
        for each in reversed(tables):
            builder.PrependUOffsetTRelative(each)
        return "UOffsetTRelative", builder.EndVector()

    def item(key, value):
        key, value = (("UOffsetTRelative", builder.CreateString(each)) for each in (key, value))
        return table(key, ("Uint8", 9), ("UOffsetTRelative", table(value)))

    for kind, role, content in sections:
        body += bytes(-len(body) % BLOCK)
        items = vector(
            [item("model_type", role), item("backend_constraint", "cpu")] if role else []
        )
        start, body = BLOCK + len(body), body + content
        objects.append(
            table(items, ("Uint64", start), ("Uint64", BLOCK + len(body)), ("Uint8", kind))
        )
    parts = table(vector([item("uuid", "0123")])), table(vector(objects))
    builder.Finish(table(*(("UOffsetTRelative", each) for each in parts)))
    header = bytes(builder.Output())
    preamble = struct.pack("<8s3I4xQ", b"LITERTLM", 1, 7, 0, 32 + len(header))
    return (preamble + header).ljust(BLOCK, b"\0") + body


def litertlm_sections(content):
    root = Table(content, 32 + struct.unpack_from("<I", content, 32)[0])
    listed = Table(content, root.Indirect(root.Pos + root.Offset(6)))
    sections = []
    for at in range(listed.VectorLen(listed.Offset(4))):
        each = Table(content, listed.Indirect(listed.Vector(listed.Offset(4)) + 4 * at))
        start, end = (
            struct.unpack_from("<Q", content, each.Pos + each.Offset(o))[0] for o in (6, 8)
        )
        sections.append(content[start:end])
    return sections
