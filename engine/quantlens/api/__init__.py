"""The Python API. Its values copy or wrap the engine's, so that those stay free to change."""

from quantlens.api.bundle import Bundle
from quantlens.api.profile import Cost, Cut, LiveTensor, Peak, Profile
from quantlens.api.results import Check, Device, Evaluation, Export, Hurt, Output, Score, Top1
from quantlens.api.rows import Block, Change, Fix, Flag, Reason, Row
from quantlens.api.session import Session

__all__ = [
    "Block",
    "Bundle",
    "Change",
    "Check",
    "Cost",
    "Cut",
    "Device",
    "Evaluation",
    "Export",
    "Fix",
    "Flag",
    "Hurt",
    "LiveTensor",
    "Output",
    "Peak",
    "Profile",
    "Reason",
    "Row",
    "Score",
    "Session",
    "Top1",
]
