"""From `Table` values to a flatbuffer, visiting only the fields that are set."""

from typing import Any

import flatbuffers
import numpy as np
from flatbuffers.number_types import UOffsetTFlags

from quantlens._util.progress import Progress
from quantlens.formats.layout import Field, Form
from quantlens.formats.schema import IDENTIFIERS, Schema
from quantlens.graph import Array, Constant, Table

ALIGNMENT = 16
# The value of a field that is known only once the flatbuffer's size is.
PATCHED = object()


def encode(schema: Schema, model: Table, progress: Progress) -> tuple[bytearray, list[int]]:
    """The flatbuffer, and where each `PATCHED` field lies in it."""
    encoder = _Encoder(schema, progress)
    encoder.builder.Finish(encoder.table(model), IDENTIFIERS[schema.format])
    content = encoder.builder.Output()
    return content, [len(content) - offset for offset in encoder.patched]


class _Encoder:
    def __init__(self, schema: Schema, progress: Progress) -> None:
        self.builder = flatbuffers.Builder(1 << 16)
        self.patched: list[int] = []  # A builder counts from the end.
        self._schema = schema
        self._progress = progress
        self._constants: dict[Constant, int] = {}

    def table(self, table: Table) -> Any:
        """Fields that only the other format has are left out."""
        self._progress.raise_if_cancelled()
        layout, builder = self._schema.layout(table.name), self.builder
        numbers, offsets = [], []
        for name, value in table.fields.items():
            if value is None or (field := layout.get(name)) is None:
                continue
            if field.form is Form.NUMBER or value is PATCHED:
                if value != field.default:
                    numbers.append((field, value))
                continue
            offsets.append((field.slot, self._value(field, value)))
            if field.form is Form.UNION:
                numbers.append((layout[f"{name}Type"], self._schema.code(field.type, value.name)))

        builder.StartObject(self._schema.slot_count(table.name))
        for slot, offset in offsets:
            builder.PrependUOffsetTRelative(offset)
            builder.Slot(slot)
        for field, value in numbers:
            if value is PATCHED:
                builder.Prepend(field.type if field.form is Form.NUMBER else UOffsetTFlags, 0)
                self.patched.append(builder.Offset())
            else:
                builder.Prepend(field.type, value)
            builder.Slot(field.slot)
        return builder.EndObject()

    def _value(self, field: Field, value: Any) -> Any:
        if field.form is Form.STRING:
            return self.builder.CreateString(value)
        if field.form is Form.TABLES:
            return self.builder.CreateVectorOfTables([self.table(each) for each in value])
        if field.form is not Form.NUMBERS:
            return self.table(value)
        if not isinstance(value, Constant):
            return self._vector(np.asarray(value, field.type.packer_type.format))
        if value not in self._constants:
            self._constants[value] = self._vector(value.read())
        return self._constants[value]

    def _vector(self, values: Array) -> Any:
        if values.dtype == np.uint8:  # Raw bytes, which their reader may cast to any type.
            self.builder.Prep(ALIGNMENT, values.nbytes)
        return self.builder.CreateNumpyVector(values)
