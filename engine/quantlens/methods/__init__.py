"""The accuracy methods, a file each. Declaring its setting with `method=True` registers one."""

from importlib import import_module

from quantlens.methods.base import Method, Needs
from quantlens.recipe import SETTINGS, Recipe

METHODS: tuple[Method, ...] = tuple(
    import_module(f"{__name__}.{key}").METHOD for key, each in SETTINGS.items() if each.method
)


def methods_in(recipe: Recipe) -> list[Method]:
    """Those that a recipe turns on, for the model or by a rule."""
    return [each for each in METHODS if recipe.values_of(each.setting) - {each.off}]


__all__ = ["METHODS", "Method", "Needs", "methods_in"]
