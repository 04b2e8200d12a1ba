"""Where a table keeps each field, learnt from the code that was generated for the schema."""

from enum import Enum, auto
from typing import Any, NamedTuple

_FIRST_SLOT, _SLOT_BYTES = 4, 2


class Form(Enum):
    NUMBER = auto()
    STRING = auto()
    NUMBERS = auto()
    TABLE = auto()
    TABLES = auto()
    UNION = auto()


class Field(NamedTuple):
    name: str
    slot: int
    form: Form
    # For numbers, their flags in `flatbuffers.number_types`; for tables, the table's name.
    type: Any
    default: Any


class _Probe:
    """Stands in for a `flatbuffers.table.Table`, and notes what an accessor asks of it."""

    Bytes, Pos = b"", 0
    slot, form, flags = 0, Form.TABLE, None

    def Offset(self, entry: int) -> int:
        self.slot = (entry - _FIRST_SLOT) // _SLOT_BYTES
        return 1

    def Get(self, flags: Any, offset: int) -> None:
        self.form, self.flags = Form.NUMBER, flags

    def String(self, offset: int) -> None:
        self.form = Form.STRING

    def GetVectorAsNumpy(self, flags: Any, offset: int) -> None:
        self.form, self.flags = Form.NUMBERS, flags

    def Union(self, table: Any, offset: int) -> None:
        self.form = Form.UNION

    def Vector(self, offset: int) -> int:
        self.form = Form.TABLES
        return 0

    def Indirect(self, offset: int) -> int:
        return 0


def probe_field(accessors: type[Any], name: str, default: Any) -> Field:
    """`accessors` is a generated class, such as `Tensor`, and `name` is as in `TensorT`."""
    view, probe = accessors(), _Probe()
    view._tab = probe
    stem = name[0].upper() + name[1:]
    if hasattr(view, f"{stem}AsNumpy"):
        found = getattr(view, f"{stem}AsNumpy")()
    elif hasattr(view, f"{stem}Length"):
        found = getattr(view, stem)(0)
    else:
        found = getattr(view, stem)()
    return Field(name, probe.slot, probe.form, probe.flags or type(found).__name__, default)
