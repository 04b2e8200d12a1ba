"""Reading and writing .tflite and .circle files."""

from quantlens.formats.read import read_counterpart, read_model
from quantlens.formats.write import write_model

__all__ = ["read_counterpart", "read_model", "write_model"]
