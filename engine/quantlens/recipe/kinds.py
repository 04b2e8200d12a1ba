"""The kinds of value that a setting can have.

`parse` takes a value from TOML or Python, or text as typed, and raises ValueError with what it
expected. `dump` gives the TOML value, and `text` gives text that `parse` takes back.
"""

import numbers
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from quantlens._util.text import listing

_LARGEST = float(np.finfo(np.float32).max)


def shown(value: object) -> str:
    """What the user wrote, for a message."""
    written = repr(value)
    return written if len(written) <= 100 else written[:99] + "…"


def _word(value: object) -> str:
    return str(value).strip().lower()


def parse_number(value: object) -> float:
    try:
        if isinstance(value, bool) or not isinstance(value, str | numbers.Real):
            raise ValueError
        # The window writes a true minus sign, and users copy from it.
        result = float(value.replace("−", "-") if isinstance(value, str) else value)
    except (ValueError, OverflowError):
        raise ValueError("a number") from None
    if not abs(result) <= _LARGEST:
        raise ValueError("a finite number that float32 can hold")
    return result


def parse_list(value: object) -> list[Any]:
    if isinstance(value, str):
        return [part.strip(" \"'") for part in value.strip().strip("[]()").split(",")]
    if isinstance(value, np.ndarray):
        return list(value.flat)
    if isinstance(value, Iterable) and not isinstance(value, Mapping):
        return list(value)
    return [value]


class Kind(ABC):
    @abstractmethod
    def parse(self, value: object) -> Any: ...

    def dump(self, value: Any) -> Any:
        return value

    def text(self, value: Any) -> str:
        return _word(self.dump(value))


@dataclass(frozen=True)
class Choice(Kind):
    options: tuple[str | int | bool, ...]

    def parse(self, value: object) -> Any:
        for option in self.options:
            if _word(option) == _word(value):
                return option
        raise ValueError(listing(map(_word, self.options), "or", most=len(self.options)))


@dataclass(frozen=True)
class Flag(Choice):
    """A toggle. It may also take "auto"."""

    options: tuple[str | bool, ...] = (True, False)


@dataclass(frozen=True)
class Count(Kind):
    step: int = 1

    def parse(self, value: object) -> int:
        word = _word(value)
        if word.isdecimal() and len(word) < 19 and int(word) % self.step == 0:
            return int(word)
        raise ValueError(
            "a whole number, 0 or more" if self.step == 1 else f"0 or a multiple of {self.step}"
        )


class Percentile(Kind):
    def parse(self, value: object) -> float:
        if not 50 < (percentile := parse_number(value)) <= 100:
            raise ValueError("a number above 50, and 100 at most")
        return percentile


class Bounds(Kind):
    """A range, or none."""

    def parse(self, value: object) -> tuple[float, float] | None:
        if _word(value) in ("none", ""):
            return None
        bounds = [parse_number(bound) for bound in parse_list(value)]
        if len(bounds) != 2 or bounds[0] >= bounds[1]:
            raise ValueError("[low, high] with low below high, or none")
        return bounds[0], bounds[1]

    def dump(self, value: tuple[float, float] | None) -> Any:
        return list(value) if value else "none"


@dataclass(frozen=True)
class PerChannel(Kind):
    """A number, or one for each channel."""

    nonzero: bool = False

    def parse(self, value: object) -> tuple[float, ...]:
        values = tuple(parse_number(each) for each in parse_list(value))
        if not values or (self.nonzero and 0 in values):
            condition = ", none of them 0" if self.nonzero else ""
            raise ValueError(f"a number, or one for each channel{condition}")
        return values

    def dump(self, value: tuple[float, ...]) -> Any:
        return value[0] if len(value) == 1 else list(value)

    def text(self, value: tuple[float, ...]) -> str:
        return ",".join(str(each).removesuffix(".0") for each in value)


class Release(Kind):
    """A release of TensorFlow Lite, such as 2.14, or auto."""

    # Exports have not been run on older releases. TOML's 2.20, which is 2.2, is refused with them.
    _OLDEST, _NEWEST = 14, 22

    def parse(self, value: object) -> str:
        word = _word(value)
        match = re.fullmatch(r"2\.([0-9]{2})(\.[0-9]{1,2})?", word)
        if word == "auto" or (match and self._OLDEST <= int(match[1]) <= self._NEWEST):
            return word
        known = f"auto, or a release of TensorFlow Lite from 2.{self._OLDEST} to 2.{self._NEWEST}"
        if isinstance(value, float) and word == "2.2":
            raise ValueError(f'{known} (write "2.20" in quotes, since the number 2.20 is 2.2)')
        raise ValueError(known)


class FilePath(Kind):
    """It is made absolute, so that it holds from any folder. For none it is empty."""

    def parse(self, value: object) -> str:
        if value is None:
            return ""
        if not isinstance(value, str | os.PathLike) or "\0" in str(value):
            raise ValueError("the path of a file, or none")
        return self.absolute(os.fspath(value), Path())

    @staticmethod
    def absolute(path: str, folder: Path) -> str:
        path = path.strip().strip('"')  # Windows copies a path with quotes around it.
        if _word(path) in ("none", ""):
            return ""
        return str(folder.absolute() / os.path.expanduser(path))  # noqa: PTH111  It never raises.

    def dump(self, value: str) -> str:
        return value or "none"

    def text(self, value: str) -> str:
        return self.dump(value)


class ColumnName(Kind):
    """A column of a CSV file, or auto or none."""

    def parse(self, value: object) -> str:
        if isinstance(value, bool) or not isinstance(value, str | int) or not _word(value):
            raise ValueError("a column's name, or its number from 1")
        return _word(value)


class ColumnNames(Kind):
    def parse(self, value: object) -> tuple[str, ...]:
        if value is None or _word(value) in ("none", "", "[]"):
            return ()
        return tuple(map(ColumnName().parse, parse_list(value)))

    def dump(self, value: tuple[str, ...]) -> Any:
        return list(value)

    def text(self, value: tuple[str, ...]) -> str:
        return ", ".join(value) or "none"


class NamePairs(Kind):
    """A table of input = output."""

    def parse(self, value: object) -> tuple[tuple[str, str], ...]:
        if _word(value) in ("none", "", "{}", "()"):
            return ()
        pairs: list[Any] = []
        if isinstance(value, str):
            parts = value.strip().strip("{}").split(",")
            pairs = [[name.strip(" \"'") for name in part.split("=")] for part in parts]
        elif isinstance(value, Mapping):
            pairs = list(value.items())
        elif isinstance(value, tuple):
            pairs = [each if isinstance(each, tuple | list) else () for each in value]
        if not pairs or not all(
            len(pair) == 2 and all(isinstance(name, str) and name for name in pair)
            for pair in pairs
        ):
            raise ValueError("a table of input = output, or none")
        return tuple(sorted(dict(pairs).items()))

    def dump(self, value: tuple[tuple[str, str], ...]) -> Any:
        return dict(value)

    def text(self, value: tuple[tuple[str, str], ...]) -> str:
        return ", ".join(f"{input}={output}" for input, output in value) or "none"
