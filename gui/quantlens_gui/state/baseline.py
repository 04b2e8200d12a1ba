"""What the diff compares with."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from quantlens.recipe import Recipe
from quantlens_gui.state.view import Request, View


class Against(StrEnum):
    PREVIOUS = "Previous step"
    SAVED = "Saved recipe"
    PINNED = "Pinned step"
    LISTED = "Another recipe"  # One of the Recipes tab.
    SOURCE = "Source model"
    FILE = "Another file…"


@dataclass
class Baseline:
    saved: Recipe  # As last opened or saved.
    kind: Against = Against.PREVIOUS
    previous: Recipe | None = None  # What was shown before the last edit, undo or redo.
    pinned: Recipe | None = None
    listed: Recipe | None = None
    listed_name: str = ""
    file: Path | None = None

    def choose(self, kind: Against, file: Path | None, present: Recipe) -> None:
        self.kind, self.file = kind, file
        if kind is Against.PINNED and self.pinned is None:
            self.pinned = present

    def revert(self, refused: Request, good: View) -> None:
        if isinstance(refused.against, Path) and refused.against != good.request.against:
            self.kind, self.file = Against.PREVIOUS, None
        if refused.recipe != good.request.recipe and self.kind is Against.PREVIOUS:
            self.previous = good.baseline_recipe

    def target(self, model: Path, before_drag: Recipe | None) -> Recipe | Path | None:
        targets: dict[Against, Recipe | Path | None] = {
            Against.PREVIOUS: before_drag or self.previous,
            Against.SAVED: self.saved,
            Against.PINNED: self.pinned,
            Against.LISTED: self.listed,
            Against.SOURCE: model,
            Against.FILE: self.file,
        }
        return targets[self.kind]
