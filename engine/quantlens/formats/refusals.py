"""Why a model is refused. `read_model` turns these into messages that name the file."""

from collections.abc import Sequence
from typing import TypeVar

T = TypeVar("T")


class Damage(Exception):
    """The file contradicts itself."""


class Unsupported(Exception):
    """The file may be sound, but is past a limit or uses what Quantlens cannot read."""


def item(items: Sequence[T], index: int, noun: str) -> T:
    if not 0 <= index < len(items):
        raise Damage(f"it refers to {noun} {index}, but has {len(items)}")
    return items[index]
