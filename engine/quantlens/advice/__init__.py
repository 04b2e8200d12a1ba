"""What to make of a plan: chains of causes, flags, and fixes that are known to work."""

from quantlens.advice.advisor import AdvisedRow, Advisor
from quantlens.advice.causes import Part, SkippedGroup, Step, chain, skipped_groups
from quantlens.advice.fix import Fix
from quantlens.advice.flags import Flag, find_flags, flags_of
from quantlens.advice.reach import affected

__all__ = [
    "AdvisedRow",
    "Advisor",
    "Fix",
    "Flag",
    "Part",
    "SkippedGroup",
    "Step",
    "affected",
    "chain",
    "find_flags",
    "flags_of",
    "skipped_groups",
]
