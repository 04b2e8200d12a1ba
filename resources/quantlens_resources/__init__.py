"""Files that ship with Quantlens."""

from pathlib import Path
from typing import NamedTuple

FOLDER = Path(__file__).parent
EXAMPLE_MODEL = FOLDER / "example" / "signals.tflite"
EXAMPLE_DATA = FOLDER / "example" / "signals.npz"


class Example(NamedTuple):
    model: Path
    data: Path
    labels: Path | None = None


SIGNALS = Example(EXAMPLE_MODEL, EXAMPLE_DATA)
DETECTOR = Example(*(FOLDER / "detector" / name for name in ("parts.tflite", "images", "labels")))
