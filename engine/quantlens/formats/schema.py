"""The two generated schemas behind one face. Their few differences are settled here."""

import copy
from collections.abc import Callable, Collection, Mapping
from functools import cache
from typing import Any

from quantlens.graph import Table

IDENTIFIERS = {"tflite": b"TFL3", "circle": b"CIR0"}

# An operator code's old byte holds this when the code does not fit in it.
LARGE_CODE = 127

_CIRCLE_FIELDS = {"adjointLhs": "adjX", "adjointRhs": "adjY"}


class Schema:
    def __init__(self, format: str, lookup: Callable[[str], Any]) -> None:
        self.format = format
        self.cls = cache(lookup)
        self.codes = cache(self._codes)
        self.names = cache(self._names)
        self._defaults = cache(lambda table: vars(self.cls(table)()))

    def _codes(self, enum: str) -> Mapping[str, int]:
        return {name: code for name, code in vars(self.cls(enum)).items() if name[0] != "_"}

    def _names(self, enum: str) -> Mapping[int, str]:
        return {code: name for name, code in self.codes(enum).items()}

    def name(self, enum: str, code: int) -> str:
        """A code that is newer than the schema keeps its number, and is written back as it was."""
        return self.names(enum).get(code, f"UNKNOWN_{code}")

    def code(self, enum: str, name: str) -> int:
        if name.startswith("UNKNOWN_"):
            return int(name.removeprefix("UNKNOWN_"))
        return self.codes(enum)[name]

    def new(self, table: str, **fields: Any) -> Any:
        """A table of the object API. Fields that only the other format has are left out."""
        made = self.cls(table + "T")()
        for name in vars(made):
            if (common := _CIRCLE_FIELDS.get(name, name)) in fields:
                setattr(made, name, fields[common])
        return made

    def operator_kind(self, code: Any) -> str:
        old, new = code.deprecatedBuiltinCode, code.builtinCode
        # Circle's own codes are negative, so TFLite's rule would turn them into ADD.
        number = max(old, new) if self.format == "tflite" or old in (0, LARGE_CODE) else old
        return self.name("BuiltinOperator", min(new, 0) or number)

    def table(self, unpacked: Any) -> Table:
        fields = {
            _CIRCLE_FIELDS.get(name, name): _detached(value)
            for name, value in vars(unpacked).items()
        }
        return Table(type(unpacked).__name__.removesuffix("T"), fields)

    def rest(self, unpacked: Any, understood: Collection[str]) -> dict[str, Any]:
        """The fields that are set and that the engine has no use for, to be written back."""
        defaults = self._defaults(type(unpacked).__name__)
        return {
            name: _detached(value)
            for name, value in vars(unpacked).items()
            if name not in understood
            and value is not None
            and (defaults[name] is None or value != defaults[name])
        }


def _detached(value: Any) -> Any:
    """Unpacked vectors are views of the mapped file, which must not outlive the parse."""
    return value if isinstance(value, int | float | bytes) else copy.deepcopy(value)


@cache
def schema_for(format: str) -> Schema:
    if format == "circle":
        from circle_schema import circle

        return Schema(format, lambda name: getattr(getattr(circle, name.removesuffix("T")), name))

    from ai_edge_litert import schema_py_generated

    return Schema(format, lambda name: getattr(schema_py_generated, name))
