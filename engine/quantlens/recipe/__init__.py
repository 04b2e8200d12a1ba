"""Settings and rules: the whole state of a tuning job."""

from quantlens.recipe.recipe import Recipe
from quantlens.recipe.rule import HandRange, Rule
from quantlens.recipe.selection import Selection
from quantlens.recipe.settings import INTEGER_MODES, SETTINGS, Setting, Settings
from quantlens.recipe.toml import read_recipe, recipe_from_toml, recipe_to_toml

__all__ = [
    "INTEGER_MODES",
    "SETTINGS",
    "HandRange",
    "Recipe",
    "Rule",
    "Selection",
    "Setting",
    "Settings",
    "read_recipe",
    "recipe_from_toml",
    "recipe_to_toml",
]
