"""From a `Graph` to a file.

The structure is packed alone and each constant is streamed after it, so memory stays bounded.
A flatbuffer's offsets point forwards, which lets a buffer's vector lie anywhere later in the
file: its offset is patched once the layout is known.
"""

import struct
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import flatbuffers

from quantlens.formats.attachments import write_attachments
from quantlens.formats.pack import Packer
from quantlens.formats.schema import IDENTIFIERS, Schema, schema_for
from quantlens.graph import Constant, Graph
from quantlens.task import Task

ALIGNMENT = 16
# The most that 32-bit offsets reach. Larger models keep their buffers after the flatbuffer.
INLINE_LIMIT = 2**31 - 1

_LENGTH = struct.Struct("<I")
_DATA_FIELD, _OFFSET_FIELD = 4, 6


def write_model(graph: Graph, path: Path, task: Task | None = None) -> None:
    schema = schema_for(graph.format)
    packer = Packer(schema)
    model = packer.model(graph)
    constants = list(packer.buffer_indices)
    structure, starts = _lay_out(schema, model, constants, inline=True)
    if constants and starts[-1] + constants[-1].nbytes > INLINE_LIMIT:
        structure, starts = _lay_out(schema, model, constants, inline=False)

    with path.open("wb") as stream:
        stream.write(structure)
        for done, (constant, start) in enumerate(zip(constants, starts, strict=True)):
            stream.write(bytes(start - _LENGTH.size - stream.tell()))
            stream.write(_LENGTH.pack(min(constant.nbytes, INLINE_LIMIT)))
            for chunk in constant.chunks():
                if task:
                    task.report("Writing", done, len(constants))
                stream.write(chunk.data)
            assert stream.tell() == start + constant.nbytes
        if graph.attachments is not None:
            write_attachments(stream, graph.attachments)


def _lay_out(
    schema: Schema, model: Any, constants: Sequence[Constant], inline: bool
) -> tuple[bytearray, list[int]]:
    """The packed structure, and where each constant starts."""
    # Fields that hold their default are not stored, so the placeholders must not be 0 or None.
    model.buffers = [schema.new("Buffer")] + [
        schema.new("Buffer", data=[]) if inline else schema.new("Buffer", offset=1, size=c.nbytes)
        for c in constants
    ]
    builder = flatbuffers.Builder(1 << 16)
    builder.Finish(model.Pack(builder), IDENTIFIERS[schema.format])
    structure = bytearray(builder.Output())

    root = schema.cls("Model").GetRootAs(structure)
    starts, end = [], len(structure)
    for index, constant in enumerate(constants, start=1):
        start = -(-(end + _LENGTH.size) // ALIGNMENT) * ALIGNMENT
        table = root.Buffers(index)._tab
        if not inline:
            struct.pack_into("<Q", structure, table.Pos + table.Offset(_OFFSET_FIELD), start)
        elif start <= INLINE_LIMIT:
            field = table.Pos + table.Offset(_DATA_FIELD)
            _LENGTH.pack_into(structure, field, start - _LENGTH.size - field)
        starts.append(start)
        end = start + constant.nbytes
    return structure, starts
