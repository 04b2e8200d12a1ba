"""One interface to the generated TFLite and Circle schemas, which hides their differences."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from quantlens.formats.layout import Field, Form, probe_field
from quantlens.graph import Table

IDENTIFIERS = {"tflite": b"TFL3", "circle": b"CIR0"}

# An operator code's old byte holds this when the code does not fit in it.
LARGE_CODE = 127

# A field of the quantization record. For blockwise scales, it is kept among their details.
AXIS = "quantizedDimension"

_CIRCLE_FIELDS = {"adjointLhs": "adjX", "adjointRhs": "adjY"}
_UNIONS = {
    "builtinOptions": "BuiltinOptions",
    "builtinOptions2": "BuiltinOptions2",
    "details": "QuantizationDetails",
    "arraySegments": "SparseIndexVector",
    "arrayIndices": "SparseIndexVector",
}


class Schema:
    def __init__(self, format: str, lookup: Callable[[str], Any]) -> None:
        self.format = format
        self._generated = lookup
        self.codes = cache(self._codes)
        self.names = cache(self._names)
        self.layout = cache(self._layout)
        self._defaults = cache(
            lambda table: {f.name: f.default for f in self.layout(table).values()}
        )
        self.slot_count = cache(
            lambda table: max((f.slot + 1 for f in self.layout(table).values()), default=0)
        )

    def _codes(self, enum: str) -> Mapping[str, int]:
        return {name: code for name, code in vars(self._generated(enum)).items() if name[0] != "_"}

    def _names(self, enum: str) -> Mapping[int, str]:
        return {code: name for name, code in self.codes(enum).items()}

    def _layout(self, table: str) -> Mapping[str, Field]:
        """A union's type is its enum, whose number is in the slot before it."""
        fields = {}
        for name, default in vars(self._generated(f"{table}T")()).items():
            field = probe_field(self._generated(table), name, default)
            if field.form is Form.UNION:
                field = field._replace(type=_UNIONS[name])
            common = _CIRCLE_FIELDS.get(name, name)
            fields[common] = field._replace(name=common)
        return fields

    def with_defaults(self, table: Table) -> Table:
        return Table(table.name, {**self._defaults(table.name), **table.fields})

    def name(self, enum: str, code: int) -> str:
        """A code that is newer than the schema keeps its number, and is written back as it was."""
        return self.names(enum).get(code) or f"UNKNOWN_{code}"

    def code(self, enum: str, name: str) -> int:
        if name.startswith("UNKNOWN_"):
            return int(name.removeprefix("UNKNOWN_"))
        return self.codes(enum)[name]

    def operator_kind(self, code: Table) -> str:
        old, new = code.fields.get("deprecatedBuiltinCode", 0), code.fields.get("builtinCode", 0)
        if self.format == "tflite":
            return self.name("BuiltinOperator", max(old, new))
        # Circle's own codes are negative, so TFLite's rule would turn them into ADD.
        return self.name("BuiltinOperator", new if old in (0, LARGE_CODE) else old)


@cache
def schema_for(format: str) -> Schema:
    if format == "circle":
        from circle_schema import circle

        return Schema(format, lambda name: getattr(getattr(circle, name.removesuffix("T")), name))

    from ai_edge_litert import schema_py_generated

    return Schema(format, lambda name: getattr(schema_py_generated, name))
