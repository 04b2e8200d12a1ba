"""Why a model is refused. `refusing` turns these into messages that name the file."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from quantlens._util.errors import InputError

T = TypeVar("T")


class Damage(Exception):
    """The file contradicts itself."""


class Unsupported(Exception):
    """The file may be sound, but is past a limit or uses what Quantlens cannot read."""


class UnsupportedFile(InputError):
    """An `Unsupported`, as the user is told of it."""


@contextmanager
def refusing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot open {path}: {error.strerror}. Check the path.") from error
    except Damage as error:
        message = f"{path} is cut short or damaged: {error}. Copy or export it again."
        raise InputError(message) from error
    except Unsupported as error:
        raise UnsupportedFile(f"Cannot open {path}: {error}.") from error


def item(items: Sequence[T], index: int, noun: str) -> T:
    if not 0 <= index < len(items):
        raise Damage(f"it refers to {noun} {index}, but has {len(items)}")
    return items[index]
