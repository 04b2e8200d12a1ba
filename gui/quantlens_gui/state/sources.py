"""The files that a job is made from."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Sources:
    model: Path
    data: Path | None = None
    recipe: Path | None = None
    stats: tuple[Path, ...] = ()  # Saved by `quantlens calibrate`.
