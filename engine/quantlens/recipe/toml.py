"""Recipes on disk."""

import re
import tomllib
from pathlib import Path
from typing import Any

import tomli_w

from quantlens._util.errors import InputError
from quantlens._util.text import suggestion
from quantlens.recipe.kinds import FilePath, shown
from quantlens.recipe.recipe import Recipe
from quantlens.recipe.rule import Rule
from quantlens.recipe.settings import SETTINGS, Settings

FORMAT = 1
MOST_CHARACTERS, MOST_DEPTH = 4_000_000, 16

# tomllib takes time and memory by the square of a dotted key's length, so look before it does.
_KEY_PART = r"""[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+"""
_DEEP_KEY = re.compile(rf"(?:^|[\[{{,])(?:{_KEY_PART}\.){{{MOST_DEPTH}}}", re.MULTILINE)
_TOO_DEEP = f"This nests more than {MOST_DEPTH} deep, and a recipe needs 3. Check the file."
_TOO_LARGE = "This has a whole number of more than 64 bits. Check the file."


def read_recipe(path: Path) -> Recipe:
    try:
        with path.open(encoding="utf-8-sig") as stream:
            return recipe_from_toml(stream.read(MOST_CHARACTERS + 1), path.parent)
    except OSError as error:
        raise InputError(f"Cannot open {path}: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save the recipe as UTF-8.") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def parse_toml(text: str) -> dict[str, Any]:
    """Parse TOML, refusing what is too long or too deeply nested for a recipe."""
    if len(text) > MOST_CHARACTERS:
        raise InputError(
            f"This has more than the {MOST_CHARACTERS:,} characters that a recipe may have. Check "
            "that it is one, and select by glob or by op to need fewer rules."
        )
    if _DEEP_KEY.search(text):
        raise InputError(_TOO_DEEP)
    try:
        values = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        # repr shows what the eye cannot, such as a no-break space.
        place = re.search(r"at line (\d+), column \d+\)$", str(error))
        line = text.split("\n")[int(place[1]) - 1] if place else text.rstrip().rpartition("\n")[2]
        raise InputError(f"This is not valid TOML: {error}. Mend {shown(line)}.") from None
    except RecursionError:
        raise InputError(_TOO_DEEP) from None
    except ValueError:
        raise InputError(_TOO_LARGE) from None
    _check_limits(values, MOST_DEPTH)
    return values


def _check_limits(value: object, depth: int) -> None:
    if isinstance(value, int) and value.bit_length() > 64:
        raise InputError(_TOO_LARGE)
    if isinstance(value, dict | list):
        if not depth:
            raise InputError(_TOO_DEEP)
        for each in value.values() if isinstance(value, dict) else value:
            _check_limits(each, depth - 1)


def recipe_from_toml(text: str, folder: Path = Path()) -> Recipe:
    """A relative path in the recipe starts at `folder`."""
    if not (values := parse_toml(text)):
        raise InputError(f"This recipe is empty. For the defaults, write format = {FORMAT}.")
    if str(format := values.pop("format", FORMAT)) != str(FORMAT):
        is_later = isinstance(format, int) and format > FORMAT
        raise InputError(
            f"This recipe has format {shown(format)}, and this Quantlens reads format {FORMAT}. "
            + ("Upgrade Quantlens." if is_later else f"Write format = {FORMAT}.")
        )
    tables = values.pop("rule", [])
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise InputError("Write each rule under [[rule]], with double brackets.")
    if not isinstance(values.get("data", {}), dict):
        raise InputError("A recipe names no data, only settings under [data]. Use --data.")
    key = next((key for key in values if key not in SETTINGS and key != "data"), None)
    if key and (hint := suggestion(key, ["format", "rule", "data"])):
        raise InputError(f"A recipe has no key {shown(key)}.{suggestion(key, SETTINGS) or hint}")
    for table, name in (values, "data.tokenizer"), (values.get("data", {}), "tokenizer"):
        if isinstance(table.get(name), str):
            table[name] = FilePath.absolute(table[name], folder)
    rules = []
    for number, table in enumerate(tables, start=1):
        try:
            rules.append(Rule.parse(table))
        except InputError as error:
            raise InputError(f"Rule {number}: {error}") from None
    return Recipe(Settings().changed(values), tuple(rules))


def recipe_to_toml(recipe: Recipe) -> str:
    """The mode, the settings that differ from their defaults, and the rules."""
    values = {"format": FORMAT, "mode": recipe.settings.mode}
    tables: dict[str, dict[str, Any]] = {}
    for setting in recipe.settings.stated():
        table, _, key = setting.key.rpartition(".")
        into = tables.setdefault(table, {}) if table else values
        into[key] = setting.kind.dump(recipe.settings.get(setting.key))
    if "task" in tables and "task" in values:
        tables["task"] = {"name": values.pop("task"), **tables["task"]}
    sections = [tomli_w.dumps(values | tables)]
    # One at a time, or short rules would be written as an inline array.
    sections += ["[[rule]]\n" + tomli_w.dumps(rule.to_mapping()) for rule in recipe.rules]
    return "\n".join(sections)
