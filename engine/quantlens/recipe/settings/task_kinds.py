"""The kinds of value that the task's settings and the search's goal take."""

from dataclasses import dataclass
from typing import Any

from quantlens.recipe.kinds import Kind, parse_list, parse_number


def _is_auto(value: object) -> bool:
    return value is None or str(value).strip().lower() in ("auto", "", "[]", "()")


@dataclass(frozen=True)
class Number(Kind):
    least: float
    most: float
    or_auto: bool = False

    def parse(self, value: object) -> float | str:
        if self.or_auto and _is_auto(value):
            return "auto"
        expected = f"a number from {self.least:g} to {self.most:g}"
        try:
            if self.least <= (number := parse_number(value)) <= self.most:
                return number
        except ValueError:
            pass
        raise ValueError(f"auto, or {expected}" if self.or_auto else expected)

    def text(self, value: float | str) -> str:
        return str(value).removesuffix(".0")


@dataclass(frozen=True)
class Numbers(Kind):
    """Numbers above 0, or none for auto."""

    whole: bool = False

    def parse(self, value: object) -> tuple[float, ...]:
        numbers = () if _is_auto(value) else tuple(map(parse_number, parse_list(value)))
        if not all(each > 0 and (each.is_integer() or not self.whole) for each in numbers):
            raise ValueError(f"auto, or a list of {'whole ' if self.whole else ''}numbers above 0")
        return numbers

    def dump(self, value: tuple[float, ...]) -> Any:
        return list(value) or "auto"

    def text(self, value: tuple[float, ...]) -> str:
        return ",".join(str(each).removesuffix(".0") for each in value) or "auto"


class Name(Kind):
    def parse(self, value: object) -> str:
        if isinstance(value, bool) or not isinstance(value, str | int):
            raise ValueError("auto, a name or a position")
        return "auto" if _is_auto(value) else str(value)

    def text(self, value: str) -> str:
        return value
