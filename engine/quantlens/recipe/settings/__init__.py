"""Every setting, declared once.

The recipe parser, the command line, the window's controls and the docs' table are made from these.
"""

from quantlens.recipe.settings.declare import (
    EDGE_TYPES,
    INTEGER_MODES,
    MODES,
    WEIGHT_MODES,
    Setting,
)
from quantlens.recipe.settings.values import SETTINGS, Settings, assignments, find_setting

__all__ = [
    "EDGE_TYPES",
    "INTEGER_MODES",
    "MODES",
    "SETTINGS",
    "WEIGHT_MODES",
    "Setting",
    "Settings",
    "assignments",
    "find_setting",
]
