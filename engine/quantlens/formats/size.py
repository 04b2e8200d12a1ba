"""The exact size of the file that `write_model` would write, without writing it.

Every plan shows its size. Building the flatbuffer takes longer than planning does, so this follows
the steps of `encode` and only counts their bytes. It reads no weights.
"""

import io
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

from quantlens._util.progress import Progress
from quantlens.formats.attachments import write_attachments
from quantlens.formats.encode import ALIGNMENT, PATCHED
from quantlens.formats.layout import Field, Form
from quantlens.formats.pack import Packer
from quantlens.formats.schema import Schema, schema_for
from quantlens.formats.write import INLINE_LIMIT
from quantlens.graph import Constant, Graph, Table

_OFFSET = 4  # The bytes of an offset, of a vector's length, and of the file's identifier.
_VTABLE_ENTRY, _VTABLE_HEADER = 2, 4
_WIDEST_NUMBER = 8

_Slots = tuple[tuple[int, int], ...]  # The slot and the width of each field that a table stores.


def file_size(graph: Graph) -> int:
    schema = schema_for(graph.format)
    packer = Packer(schema, Progress())
    model = packer.model(graph)
    constants = list(packer.buffer_indices)

    def size_with(buffers: Iterable[Mapping[str, Any]]) -> int:
        tables = [Table("Buffer", fields) for fields in ({}, *buffers)]
        size = _ByteCounter(schema).root(Table("Model", {**model.fields, "buffers": tables}))
        for constant in constants:
            size = _round_up(size + _OFFSET, ALIGNMENT) + constant.nbytes
        return size

    size = size_with({"data": PATCHED} for _ in constants)
    if size > INLINE_LIMIT:
        size = size_with({"offset": PATCHED, "size": each.nbytes} for each in constants)
    archive = io.BytesIO()
    if graph.attachments is not None:
        write_attachments(archive, graph.attachments)
    return size + archive.tell()


def _round_up(size: int, alignment: int) -> int:
    return size + -size % alignment


class _ByteCounter:
    """Pads as `flatbuffers.Builder` does, and shares equal vtables as it does."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._size = 0
        self._alignment = _OFFSET  # The largest so far, to which the whole buffer is padded.
        self._constants: set[Constant] = set()
        self._vtables: set[Hashable] = set()
        self._table_sizes: dict[tuple[_Slots, int], int] = {}

    def root(self, model: Table) -> int:
        self._table(model)
        return _round_up(self._size + 2 * _OFFSET, self._alignment)

    def _table(self, table: Table) -> None:
        layout = self._schema.layout(table.name)
        offsets, numbers = [], []
        for name, value in table.fields.items():
            if value is None or (field := layout.get(name)) is None:
                continue
            if field.form is Form.NUMBER:
                if value != field.default:
                    numbers.append((field.slot, field.type.bytewidth))
            elif value is PATCHED:
                numbers.append((field.slot, _OFFSET))
            else:
                self._value(field, value)
                offsets.append((field.slot, _OFFSET))
                if field.form is Form.UNION:
                    numbers.append((layout[f"{name}Type"].slot, 1))

        # Most tables repeat an earlier one's fields and padding, and so share its vtable.
        slots = (*offsets, *numbers)
        key = slots, self._size % _WIDEST_NUMBER
        if key in self._table_sizes:
            self._size += self._table_sizes[key]
        else:
            self._table_sizes[key] = self._new_table(slots)

    def _new_table(self, slots: _Slots) -> int:
        """Count a table and its vtable. Returns the size of the table alone."""
        start, ends = self._size, {}
        for slot, width in slots:
            self._aligned(width, width)
            ends[slot] = self._size
        self._aligned(_OFFSET, _OFFSET)
        size = self._size - start
        vtable = size, frozenset((slot, self._size - end) for slot, end in ends.items())
        if vtable not in self._vtables:
            self._vtables.add(vtable)
            self._size += _VTABLE_HEADER + _VTABLE_ENTRY * (max(ends, default=-1) + 1)
        return size

    def _value(self, field: Field, value: Any) -> None:
        if field.form is Form.STRING:
            self._vector(len(value.encode() if isinstance(value, str) else value) + 1, 1)
        elif field.form is Form.TABLES:
            for each in value:
                self._table(each)
            self._vector(len(value) * _OFFSET, _OFFSET)
        elif field.form is not Form.NUMBERS:
            self._table(value)
        elif not isinstance(value, Constant):
            width = field.type.bytewidth
            self._vector(len(value) * width, ALIGNMENT if field.type.name == "uint8" else width)
        elif value not in self._constants:
            self._constants.add(value)
            self._vector(value.nbytes, ALIGNMENT)

    def _vector(self, size: int, alignment: int) -> None:
        self._aligned(size, max(alignment, _OFFSET))
        self._size += _OFFSET

    def _aligned(self, size: int, alignment: int) -> None:
        self._size = _round_up(self._size + size, alignment)
        self._alignment = max(self._alignment, alignment)
