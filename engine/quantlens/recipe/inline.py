"""A rule on one line, as `--rule` takes it: the inside of a TOML inline table."""

from typing import Any

import tomli_w

from quantlens._util.errors import InputError
from quantlens.recipe.kinds import shown
from quantlens.recipe.rule import Rule
from quantlens.recipe.toml import parse_toml


def rule_from_line(line: str) -> Rule:
    try:
        values = parse_toml(f"rule = {{{line}}}")
    except InputError:
        raise InputError(
            f"""--rule takes TOML, such as 'tensor="middle", range=[0, 6]', not {shown(line)}."""
        ) from None
    return Rule.parse(values["rule"])


def rule_to_line(rule: Rule) -> str:
    return ", ".join(f"{key}={_toml(value)}" for key, value in rule.to_mapping().items())


def _toml(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    return tomli_w.dumps({"v": value}).removeprefix("v = ").removesuffix("\n")
