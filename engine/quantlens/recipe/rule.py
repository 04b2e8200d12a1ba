"""A rule: what it selects, and what it sets there."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from quantlens._util.errors import InputError
from quantlens._util.text import listing, suggestion
from quantlens.blocks import BLOCK_KINDS
from quantlens.recipe.kinds import Flag, Kind, parse_list, parse_number, shown
from quantlens.recipe.settings import EDGE_TYPES, SETTINGS


class HandRange(NamedTuple):
    """A bound of None is automatic."""

    low: float | None
    high: float | None


class _HandRangeKind(Kind):
    def parse(self, value: object) -> HandRange:
        bounds = [
            None if str(bound).lower() in ("auto", "none") else parse_number(bound)
            for bound in parse_list(value)
        ]
        if len(bounds) == 2:
            low, high = bounds
            if low is None or high is None or low < high:
                return HandRange(low, high)
        raise ValueError('[low, high] with low below high; either may be "auto"')

    def dump(self, value: HandRange) -> list[float | str]:
        return ["auto" if bound is None else bound for bound in value]


class _Name(Kind):
    def parse(self, value: object) -> str:
        if not isinstance(value, str) or not value:
            raise ValueError("a name in quotes")
        return value


class _BlockName(_Name):
    def parse(self, value: object) -> str:
        name = super().parse(value)
        if not re.fullmatch(rf"(.+/)?({'|'.join(BLOCK_KINDS)})(/[0-9]+)?", name):
            raise ValueError(
                f'one of {", ".join(BLOCK_KINDS)}, or one block, such as "attention/2"'
            )
        return name


class _Names(Kind):
    def parse(self, value: object) -> tuple[str, ...]:
        if not isinstance(value, list | tuple) or not value:
            raise ValueError("a list of names in quotes")
        return tuple(map(_Name().parse, value))

    def dump(self, value: tuple[str, ...]) -> list[str]:
        return list(value)


SELECTORS = ("op", "tensor", "tensors", "block")
_OWN_KEYS: Mapping[str, Kind] = {
    "op": _Name(),
    "tensor": _Name(),
    "tensors": _Names(),
    "block": _BlockName(),
    "range": _HandRangeKind(),
    "edge_type": EDGE_TYPES,
    "enabled": Flag(),
    "after_passes": Flag(),
}
RULE_KEYS: Mapping[str, Kind] = {
    **_OWN_KEYS,
    **{key: setting.kind for key, setting in SETTINGS.items() if setting.per_operator},
}


@dataclass(frozen=True)
class Rule:
    op: str | None = None  # An operator kind, or a custom operator's name.
    tensor: str | None = None  # An exact name, else an id, else a glob.
    range: HandRange | None = None
    edge_type: str | None = None
    enabled: bool = True
    after_passes: bool = False  # The passes rewrite what it selects as if it were not there.
    settings: tuple[tuple[str, Any], ...] = ()  # For the selected operators.
    block: str | None = None  # A kind of block, or a block's name.
    tensors: tuple[str, ...] | None = None  # Each selects as `tensor` does.
    by_search: bool = False  # The search added it. A recipe's file has it as an ordinary rule.

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        parsed = {key: _parse(key, value) for key, value in values.items() if value is not None}
        if sum(key in parsed for key in SELECTORS) != 1:
            raise InputError("A rule selects by op, tensor, tensors or block. Give one of these.")
        if not parsed.keys() - {*SELECTORS, "enabled", "after_passes"}:
            raise InputError("This rule sets nothing. Give it a mode, a range or a setting.")
        own = {key: parsed.pop(key) for key in _OWN_KEYS if key in parsed}
        return cls(**own, settings=tuple(sorted(parsed.items())))

    @property
    def names(self) -> tuple[str, ...]:
        """Of the tensors that it selects by."""
        return (self.tensor,) if self.tensor else self.tensors or ()

    @property
    def selector(self) -> str:
        if self.tensors:
            return f"tensors {listing(map(repr, self.tensors), most=3)}"
        return next(f"{key} {getattr(self, key)!r}" for key in SELECTORS if getattr(self, key))

    def to_mapping(self) -> dict[str, Any]:
        """The TOML table, which `parse` takes back."""
        own = {key: getattr(self, key) for key in _OWN_KEYS}
        values = {key: value for key, value in own.items() if value != getattr(Rule, key)}
        return {key: RULE_KEYS[key].dump(v) for key, v in (values | dict(self.settings)).items()}


def _parse(key: str, value: object) -> Any:
    if key in SETTINGS and key not in RULE_KEYS:
        raise InputError(
            f"{key} applies to the whole model, so a rule cannot set it. "
            "In a recipe, put it above the first [[rule]]."
        )
    if key not in RULE_KEYS:
        hint = suggestion(key, RULE_KEYS) or f" It takes {', '.join(RULE_KEYS)}."
        raise InputError(f"A rule has no key {shown(key)}.{hint}")
    try:
        return RULE_KEYS[key].parse(value)
    except ValueError as expected:
        raise InputError(f"A rule's {key} cannot be {shown(value)}: give {expected}.") from None
