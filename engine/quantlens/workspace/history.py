"""Undo and redo."""

from dataclasses import dataclass, replace
from typing import Self

from quantlens.recipe import Recipe


@dataclass(frozen=True)
class History:
    """Recipes with a cursor. Frozen, so that an edit whose plan fails can simply be dropped."""

    steps: tuple[Recipe, ...]
    cursor: int = 0

    @property
    def recipe(self) -> Recipe:
        return self.steps[self.cursor]

    @property
    def can_undo(self) -> bool:
        return self.cursor > 0

    @property
    def can_redo(self) -> bool:
        return self.cursor < len(self.steps) - 1

    def pushed(self, recipe: Recipe) -> Self:
        return replace(self, steps=(*self.steps[: self.cursor + 1], recipe), cursor=self.cursor + 1)

    def undone(self) -> Self:
        return replace(self, cursor=self.cursor - self.can_undo)

    def redone(self) -> Self:
        return replace(self, cursor=self.cursor + self.can_redo)
