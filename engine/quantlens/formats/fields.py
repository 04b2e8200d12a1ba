"""Reading a flatbuffer's fields by their positions, where no reader for its schema is installed."""

import struct
from collections.abc import Iterator

import numpy as np
from flatbuffers import number_types
from flatbuffers.table import Table

from quantlens.graph import Array

ABSENT_OR_DAMAGED = (struct.error, TypeError, ValueError, LookupError)


def root(content: bytes, start: int = 0) -> Table:
    return Table(content, start + struct.unpack_from("<I", content, start)[0])


def position(table: Table, field: int) -> int:
    """Where a field is in the whole buffer."""
    if not (offset := _offset(table, field)):
        raise KeyError(field)
    return int(table.Pos + offset)


def child(table: Table, field: int) -> Table:
    return Table(table.Bytes, table.Indirect(position(table, field)))


def length(table: Table, field: int) -> int:
    offset = _offset(table, field)
    return int(table.VectorLen(offset)) if offset else 0


def element(table: Table, field: int, index: int) -> Table:
    if index >= length(table, field):
        raise IndexError(index)
    return Table(table.Bytes, table.Indirect(table.Vector(_offset(table, field)) + 4 * index))


def tables(table: Table, field: int) -> Iterator[Table]:
    return (element(table, field, index) for index in range(length(table, field)))


def string(table: Table, field: int) -> str:
    return str(table.String(position(table, field)).decode())


def uint(table: Table, field: int) -> int:
    return int(table.GetSlot(4 + 2 * field, 0, number_types.Uint32Flags))


def byte(table: Table, field: int) -> int:
    return int(table.GetSlot(4 + 2 * field, 0, number_types.Uint8Flags))


def floats(table: Table, field: int) -> Array:
    if not (offset := _offset(table, field)):
        return np.empty(0, np.float32)
    return np.asarray(table.GetVectorAsNumpy(number_types.Float32Flags, offset))


def _offset(table: Table, field: int) -> int:
    """Where a field is in its table, or 0 if it is absent."""
    return int(table.Offset(4 + 2 * field))
