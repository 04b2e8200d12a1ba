"""Recipes on disk."""

import tomllib
from pathlib import Path

import tomli_w

from quantlens.errors import InputError
from quantlens.recipe.recipe import Recipe
from quantlens.recipe.rule import Rule
from quantlens.recipe.settings import SETTINGS, Settings
from quantlens.text import suggestion

FORMAT = 1


def read_recipe(path: Path) -> Recipe:
    try:
        return recipe_from_toml(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot open {path}: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save the recipe as UTF-8.") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def recipe_from_toml(text: str) -> Recipe:
    try:
        values = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"This is not valid TOML: {error}. Mend that line.") from None
    if not values:
        raise InputError(f"This recipe is empty. For the defaults, write format = {FORMAT}.")
    if (format := str(values.pop("format", FORMAT))) != str(FORMAT):
        raise InputError(
            f"This recipe has format {format}, and this Quantlens reads format {FORMAT}. "
            "Upgrade Quantlens."
        )
    tables = values.pop("rule", [])
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise InputError("Write each rule under [[rule]], with double brackets.")
    for key in values.keys() - SETTINGS.keys():
        if key != "data" and (hint := suggestion(key, ["format", "rule", "data"])):
            raise InputError(f"A recipe has no key {key!r}.{suggestion(key, SETTINGS) or hint}")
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
    data = {}
    for setting in recipe.settings.differences(Settings()):
        value = setting.kind.dump(recipe.settings.get(setting.key))
        if setting.group == "data":
            data[setting.key.removeprefix("data.")] = value
        else:
            values[setting.key] = value
    sections = [tomli_w.dumps(values | ({"data": data} if data else {}))]
    # One at a time, or short rules would be written as an inline array.
    sections += ["[[rule]]\n" + tomli_w.dumps(rule.to_mapping()) for rule in recipe.rules]
    return "\n".join(sections)
