"""Writing a planned model, and checking it on the runtime before it replaces anything."""

from quantlens.export.check import Check
from quantlens.export.save import Exported, export_model

__all__ = ["Check", "Exported", "export_model"]
