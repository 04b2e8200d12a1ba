"""The recipes that the user has named for a model, stored between runs.

Each has a file of its own, so damage to one loses no other, and two windows can add to them.
"""

import hashlib
import json
import os
import secrets
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from quantlens._util.errors import InputError, JobError
from quantlens._util.files import Writer
from quantlens.recipe import Recipe, recipe_from_toml, recipe_to_toml
from quantlens_gui.state.store import FORMAT, UNREADABLE


class NamedRecipe(NamedTuple):
    name: str
    recipe: Recipe
    path: Path


class NamedRecipes:
    def __init__(self, store_folder: Path, model: Path) -> None:
        self._model = os.path.realpath(model)
        digest = hashlib.sha256(os.fsencode(self._model)).hexdigest()[:16]
        self._folder = store_folder / "recipes" / digest

    def read(self) -> list[NamedRecipe]:
        """The oldest first. A file that is damaged, or of a later format, is left alone."""
        return list(filter(None, map(_read, sorted(self._folder.glob("*.json")))))

    def add(self, name: str, recipe: Recipe) -> NamedRecipe:
        if any(each.name == name for each in self.read()):
            raise InputError(f"A recipe is named “{name}” already. Give this one another name.")
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise JobError(f"Cannot write in {self._folder}: {error.strerror}.") from error
        path = self._folder / f"{time.time_ns()}-{secrets.token_hex(3)}.json"
        toml = recipe_to_toml(recipe)
        content = {"format": FORMAT, "model": self._model, "name": name, "recipe": toml}
        Writer(()).write_text(path, json.dumps(content))
        return NamedRecipe(name, recipe, path)

    def remove(self, named: NamedRecipe) -> None:
        try:
            named.path.unlink(missing_ok=True)
        except OSError as error:
            raise JobError(f"Cannot remove {named.path}: {error.strerror}.") from error


def _read(path: Path) -> NamedRecipe | None:
    with suppress(InputError, *UNREADABLE):
        content = json.loads(path.read_bytes())
        if content["format"] == FORMAT:
            return NamedRecipe(str(content["name"]), recipe_from_toml(content["recipe"]), path)
    return None
