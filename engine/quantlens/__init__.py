"""Inspect and quantize .tflite and .circle models. Only what `__all__` lists is public."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from quantlens.errors import InputError, JobError

if TYPE_CHECKING:
    from quantlens.report import Change, Row
    from quantlens.session import Session

__all__ = ["Change", "InputError", "JobError", "Row", "Session"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `--help` and the child process do not pay for the whole engine.
    if name in __all__:
        return getattr(import_module("quantlens.session"), name)
    raise AttributeError(f"module 'quantlens' has no attribute {name!r}")
