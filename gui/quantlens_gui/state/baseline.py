"""What the diff compares with."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from quantlens.recipe import Recipe


class Against(StrEnum):
    PREVIOUS = "Previous step"
    SAVED = "Saved recipe"
    PINNED = "Pinned step"
    SOURCE = "Source model"
    FILE = "Another file…"


@dataclass
class Baseline:
    saved: Recipe  # As last opened or saved.
    kind: Against = Against.PREVIOUS
    previous: Recipe | None = None  # What was shown before the last edit, undo or redo.
    pinned: Recipe | None = None
    file: Path | None = None

    def target(self, model: Path) -> Recipe | Path | None:
        targets: dict[Against, Recipe | Path | None] = {
            Against.PREVIOUS: self.previous,
            Against.SAVED: self.saved,
            Against.PINNED: self.pinned,
            Against.SOURCE: model,
            Against.FILE: self.file,
        }
        return targets[self.kind]
