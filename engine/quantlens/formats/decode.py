"""From a flatbuffer to `Table` values.

The flatbuffers library has no verifier in Python, and its accessors trust every offset and
length. So the tables are walked here, within the file's bounds and the limits.
"""

import struct
from collections.abc import Iterable
from typing import Any

import numpy as np

from quantlens.formats import limits
from quantlens.formats.layout import Field, Form
from quantlens.formats.refusals import Damage, Unsupported
from quantlens.formats.schema import Schema
from quantlens.graph import FileConstant, SourceFile, Table

_OFFSET, _SIGNED_OFFSET, _VTABLE_SIZE = map(struct.Struct, ("<I", "<i", "<H"))
_LEAST_TABLE_BYTES = _OFFSET.size + _SIGNED_OFFSET.size
_LEFT_IN_THE_FILE = ("data", "customOptions")
_PAST_THE_END = "its structure points past the end of the file"


class Decoder:
    """A table gets only the fields that the file sets. Nothing decoded is a view of `content`."""

    def __init__(self, schema: Schema, content: bytes | memoryview, source: SourceFile) -> None:
        self.schema = schema
        self.newer_tables: set[str] = set()  # Those with fields that the schema does not have.
        self._content = content
        self._source = source
        self._vtables: dict[tuple[str, int], list[tuple[Field, int]]] = {}
        self._constants: dict[tuple[int, int], FileConstant] = {}
        self._tables = self._bytes = self._constant_bytes = 0

    def model(self) -> Table:
        try:
            return self._table("Model", self._follow(0))
        except struct.error:
            raise Damage(_PAST_THE_END) from None

    def constant(self, offset: int, size: int) -> FileConstant:
        """The same bytes always give the same constant."""
        if (offset, size) not in self._constants:
            if offset + size > self._source.size:
                raise Damage(
                    f"its weights run to byte {offset + size:,}, "
                    f"but it has only {self._source.size:,}"
                )
            self._constant_bytes += size
            if self._constant_bytes > self._source.size:
                raise Damage("its buffers overlap")
            self._constants[offset, size] = FileConstant(self._source, offset, size)
        return self._constants[offset, size]

    def _follow(self, position: int) -> int:
        return position + int(_OFFSET.unpack_from(self._content, position)[0])

    def _table(self, name: str, position: int) -> Table:
        fields: dict[str, Any] = {}
        for field, offset in self._stored_fields(name, position):
            if field.form is Form.NUMBER:
                (value,) = field.type.packer_type.unpack_from(self._content, position + offset)
                if value != field.default:
                    fields[field.name] = value
            elif field.form is not Form.UNION:
                fields[field.name] = self._value(field, self._follow(position + offset))
            elif code := fields.pop(f"{field.name}Type", 0):
                member = self._union_member(field, code)
                fields[field.name] = self._table(member, self._follow(position + offset))
        return Table(name, fields)

    def _stored_fields(self, name: str, position: int) -> Iterable[tuple[Field, int]]:
        vtable = position - _SIGNED_OFFSET.unpack_from(self._content, position)[0]
        if (name, vtable) not in self._vtables:
            self._vtables[name, vtable] = self._read_vtable(name, vtable)
        return self._vtables[name, vtable]

    def _read_vtable(self, name: str, position: int) -> list[tuple[Field, int]]:
        if position < 0:
            raise Damage("its structure points before the start of the file")
        (size,) = _VTABLE_SIZE.unpack_from(self._content, position)
        entries = self._copy(position, size - size % _VTABLE_SIZE.size)
        # The first two are the sizes of the vtable and of the table.
        offsets = np.frombuffer(entries, _VTABLE_SIZE.format).tolist()[2:]
        if any(offsets[self.schema.slot_count(name) :]):
            self.newer_tables.add(name)
        known = (field for field in self.schema.layout(name).values() if field.slot < len(offsets))
        return [(field, offsets[field.slot]) for field in known if offsets[field.slot]]

    def _union_member(self, field: Field, code: int) -> str:
        if code not in self.schema.names(field.type):
            raise Unsupported(
                f"the installed schema does not know its {field.type} number {code}, which would "
                "be lost. If the file is sound, upgrade ai-edge-litert and circle-schema"
            )
        return self.schema.names(field.type)[code]

    def _value(self, field: Field, position: int) -> Any:
        if field.form is Form.TABLE:
            return self._table(field.type, position)
        (length,) = _OFFSET.unpack_from(self._content, position)
        start = position + _OFFSET.size
        if field.form is Form.STRING:
            return self._copy(start, length)
        if field.form is Form.TABLES:
            return self._each_table(field.type, start, length)
        if field.name in _LEFT_IN_THE_FILE:
            return self.constant(start, length)
        packer = field.type.packer_type
        return np.frombuffer(self._copy(start, length * packer.size), packer.format)

    def _each_table(self, name: str, start: int, length: int) -> list[Table]:
        end = start + length * _OFFSET.size
        self._spend(end, length * _LEAST_TABLE_BYTES)
        self._tables += length
        limits.RECORDS.check(self._tables)
        return [self._table(name, self._follow(at)) for at in range(start, end, _OFFSET.size)]

    def _copy(self, start: int, size: int) -> bytes:
        self._spend(start + size, size)
        return bytes(self._content[start : start + size])

    def _spend(self, end: int, size: int) -> None:
        if end > self._source.size:
            raise Damage(_PAST_THE_END)
        self._bytes += size
        limits.STRUCTURE_BYTES.check(self._bytes)
        limits.UNSHARED_STRUCTURE.check(self._bytes, self._source.size)
