"""The Python API. Its values copy or wrap the engine's, so that those stay free to change."""

from quantlens.session.results import Check, Device, Evaluation, Export, Output, Top1
from quantlens.session.rows import Change, Fix, Flag, Reason, Row
from quantlens.session.session import Session

__all__ = [
    "Change",
    "Check",
    "Device",
    "Evaluation",
    "Export",
    "Fix",
    "Flag",
    "Output",
    "Reason",
    "Row",
    "Session",
    "Top1",
]
