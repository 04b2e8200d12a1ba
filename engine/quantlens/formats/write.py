"""From a `Graph` to a file.

The structure is packed alone and each constant is streamed after it, so memory stays bounded.
A flatbuffer's offsets point forwards, which lets a buffer's vector lie anywhere later in the
file: its offset is patched once the layout is known.
"""

import struct
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from quantlens._util.progress import Progress
from quantlens.formats.attachments import write_attachments
from quantlens.formats.encode import ALIGNMENT, PATCHED, encode
from quantlens.formats.pack import Packer
from quantlens.formats.schema import Schema, schema_for
from quantlens.graph import Constant, Graph, Table

# The most that 32-bit offsets reach. Larger models keep their buffers after the flatbuffer.
INLINE_LIMIT = 2**31 - 1

_LENGTH, _FILE_OFFSET = struct.Struct("<I"), struct.Struct("<Q")


def write_model(graph: Graph, path: Path, progress: Progress | None = None) -> None:
    schema, progress = schema_for(graph.format), progress or Progress()
    packer = Packer(schema, progress)
    model = packer.model(graph)
    constants = list(packer.buffer_indices)
    structure, starts = _lay_out(schema, model, constants, progress)

    with path.open("wb") as stream:
        stream.write(structure)
        end = len(structure)
        for done, (constant, start) in enumerate(zip(constants, starts, strict=True)):
            length = _LENGTH.pack(min(constant.nbytes, INLINE_LIMIT))
            stream.write(length.rjust(start - end, b"\0"))
            end = start
            for chunk in constant.chunks():
                progress.report("Writing", done, len(constants))
                end += stream.write(chunk.data)
            assert end == start + constant.nbytes
        if graph.attachments is not None:
            write_attachments(stream, graph.attachments)


def _lay_out(
    schema: Schema, model: Table, constants: Sequence[Constant], progress: Progress
) -> tuple[bytearray, list[int]]:
    """The packed structure, and where each constant starts."""

    def encoded(buffers: Iterable[Mapping[str, Any]]) -> tuple[bytearray, list[int]]:
        tables = [Table("Buffer", fields) for fields in ({}, *buffers)]
        return encode(schema, Table("Model", {**model.fields, "buffers": tables}), progress)

    structure, fields = encoded({"data": PATCHED} for _ in constants)
    starts = _starts(len(structure), constants)
    if not constants or starts[-1] + constants[-1].nbytes <= INLINE_LIMIT:
        for field, start in zip(fields, starts, strict=True):
            _LENGTH.pack_into(structure, field, start - _LENGTH.size - field)
        return structure, starts

    structure, fields = encoded({"offset": PATCHED, "size": each.nbytes} for each in constants)
    starts = _starts(len(structure), constants)
    for field, start in zip(fields, starts, strict=True):
        _FILE_OFFSET.pack_into(structure, field, start)
    return structure, starts


def _starts(end: int, constants: Sequence[Constant]) -> list[int]:
    """Each constant is aligned, and has room for its length before it."""
    starts = []
    for constant in constants:
        starts.append(-(-(end + _LENGTH.size) // ALIGNMENT) * ALIGNMENT)
        end = starts[-1] + constant.nbytes
    return starts
