"""Inspect and quantize .tflite and .circle models. Only what `__all__` lists is public."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from quantlens.errors import InputError, JobError

if TYPE_CHECKING:
    from quantlens.advice import Fix
    from quantlens.report import Change, Row
    from quantlens.session import Session

__all__ = ["Change", "Fix", "InputError", "JobError", "Row", "Session"]

_HOMES = {"Change": "report", "Fix": "advice", "Row": "report", "Session": "session"}


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `--help` and the child process do not pay for the whole engine.
    if name in _HOMES:
        return getattr(import_module(f"quantlens.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'quantlens' has no attribute {name!r}")
