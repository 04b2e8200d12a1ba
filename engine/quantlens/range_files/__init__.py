"""Activations' ranges as JSON, to and from other quantizers."""

from quantlens.range_files.importing import Imported, UnknownTensors, import_ranges
from quantlens.range_files.saving import FORMS, save_ranges

__all__ = ["FORMS", "Imported", "UnknownTensors", "import_ranges", "save_ranges"]
