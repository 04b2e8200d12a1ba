"""One model and its data: turning a recipe into a snapshot or an export."""

from quantlens.workspace.choice import Choice
from quantlens.workspace.export.check import Check
from quantlens.workspace.export.save import Exported
from quantlens.workspace.history import History
from quantlens.workspace.pipeline import Measure
from quantlens.workspace.snapshot import Snapshot, as_it_is
from quantlens.workspace.workspace import Judging, Workspace

__all__ = [
    "Check",
    "Choice",
    "Exported",
    "History",
    "Judging",
    "Measure",
    "Snapshot",
    "Workspace",
    "as_it_is",
]
