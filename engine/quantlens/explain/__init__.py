"""What to make of a plan: its rows, causes, warnings, flags, fixes and diffs."""

from quantlens.explain.advisor import AdvisedRow, Advisor
from quantlens.explain.alerts import export_warnings, tuning_warnings, warnings_of
from quantlens.explain.causes import Part, SkippedGroup, Step, chain, skipped_groups
from quantlens.explain.diff.between_models import diff_models
from quantlens.explain.diff.between_plans import diff_plans
from quantlens.explain.diff.change import Change, OperatorChange, Rewrite
from quantlens.explain.diff.diff import Diff
from quantlens.explain.fix import Fix
from quantlens.explain.flags import Flag, find_flags, flags_of
from quantlens.explain.hurt import Hurt, what_hurt, what_hurt_in
from quantlens.explain.hurt_fixes import hurt_fixes
from quantlens.explain.layers import layer_errors, layer_errors_between
from quantlens.explain.row import Row
from quantlens.explain.setting_counts import affected

__all__ = [
    "AdvisedRow",
    "Advisor",
    "Change",
    "Diff",
    "Fix",
    "Flag",
    "Hurt",
    "OperatorChange",
    "Part",
    "Rewrite",
    "Row",
    "SkippedGroup",
    "Step",
    "affected",
    "chain",
    "diff_models",
    "diff_plans",
    "export_warnings",
    "find_flags",
    "flags_of",
    "hurt_fixes",
    "layer_errors",
    "layer_errors_between",
    "skipped_groups",
    "tuning_warnings",
    "warnings_of",
    "what_hurt",
    "what_hurt_in",
]
