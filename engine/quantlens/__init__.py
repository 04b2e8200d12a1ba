"""Inspect and quantize .tflite and .circle models. Only what `__all__` lists is public."""

import importlib
import typing

from quantlens._util.errors import InputError, JobError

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
    "InputError",
    "JobError",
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

if typing.TYPE_CHECKING:
    from quantlens.api import (
        Block,
        Bundle,
        Change,
        Check,
        Cost,
        Cut,
        Device,
        Evaluation,
        Export,
        Fix,
        Flag,
        Hurt,
        LiveTensor,
        Output,
        Peak,
        Profile,
        Reason,
        Row,
        Score,
        Session,
        Top1,
    )
else:  # Hidden from type checkers, which would take it to allow any name.

    def __getattr__(name: str) -> object:
        # Loaded on first use, so that `--help` and the child do not pay for the whole engine.
        if name in __all__:
            return getattr(importlib.import_module("quantlens.api"), name)
        raise AttributeError(f"module 'quantlens' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
