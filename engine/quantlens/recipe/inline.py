"""A rule on one line, as `--rule` takes it: the inside of a TOML inline table."""

import tomllib
from typing import Any

import tomli_w

from quantlens.errors import InputError
from quantlens.recipe.rule import Rule


def rule_from_line(line: str) -> Rule:
    try:
        return Rule.parse(tomllib.loads(f"rule = {{{line}}}")["rule"])
    except tomllib.TOMLDecodeError:
        raise InputError(
            f"""--rule takes TOML, such as 'tensor="middle", range=[0, 6]', not {line!r}."""
        ) from None


def rule_to_line(rule: Rule) -> str:
    return ", ".join(f"{key}={_toml(value)}" for key, value in rule.to_mapping().items())


def _toml(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    return tomli_w.dumps({"v": value}).removeprefix("v = ").removesuffix("\n")
