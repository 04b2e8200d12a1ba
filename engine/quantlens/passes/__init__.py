"""Rewrites of the float graph. Each is one file, with a toggle in the settings."""

from typing import Any

from quantlens.passes.base import Pass
from quantlens.passes.fold_constants import FOLD_CONSTANTS
from quantlens.passes.run import PassOutcome, PassRunner, Prepared

# In running order.
PASSES: tuple[Pass[Any], ...] = (FOLD_CONSTANTS,)

__all__ = ["PASSES", "PassOutcome", "PassRunner", "Prepared"]
