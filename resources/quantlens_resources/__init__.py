"""Files that ship with Quantlens."""

from pathlib import Path

FOLDER = Path(__file__).parent
EXAMPLE_MODEL = FOLDER / "example" / "signals.tflite"
EXAMPLE_DATA = FOLDER / "example" / "signals.npz"
