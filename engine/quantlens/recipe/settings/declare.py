"""What a setting is, and the modes in which one can act."""

from dataclasses import dataclass, field
from typing import Any, TypeVar

from quantlens._util.errors import InputError
from quantlens.recipe.kinds import (
    Choice,
    Kind,
    shown,
)

T = TypeVar("T")

# The modes that quantize activations, and the type that each gives them.
INTEGER_MODES = {"int8": "int8", "uint8": "uint8", "int16x8": "int16"}
WEIGHT_MODES = ("dynamic", "weight_only")
MODES = ("int8", "dynamic", "weight_only", "float16", "uint8", "int16x8", "float")
EDGE_TYPES = Choice(("float32", "int8", "uint8", "int16"))

WITH_INTEGER_ACTIVATIONS = tuple(INTEGER_MODES)
WITH_INTEGER_WEIGHTS = (*WITH_INTEGER_ACTIVATIONS, *WEIGHT_MODES)
WITH_SYMMETRIC_WEIGHTS = ("int8", "int16x8", *WEIGHT_MODES)


@dataclass(frozen=True)
class Setting:
    kind: Kind
    label: str
    help: str
    group: str = "settings"  # Or "mode", "passes", "accuracy", "task" or "data".
    modes: tuple[str, ...] = MODES  # Where it has an effect.
    per_operator: bool = False  # Whether a rule may set it.
    method: bool = False  # It turns on the accuracy method in the file of its name, in `methods`.
    attribute: str = ""
    default: Any = None

    @property
    def key(self) -> str:
        return self.attribute.replace(f"{self.group}_", f"{self.group}.", 1)

    def parse(self, value: object) -> Any:
        try:
            return self.kind.parse(value)
        except ValueError as expected:
            raise InputError(f"{self.key} cannot be {shown(value)}: give {expected}.") from None


def declare(default: T, kind: Kind, label: str, help: str, **details: Any) -> T:
    setting = Setting(kind, label, help, default=default, **details)
    return field(default=default, metadata={"setting": setting})
