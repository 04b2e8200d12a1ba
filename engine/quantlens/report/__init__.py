"""Views of a plan: rows, summaries and diffs. They read it, and decide nothing."""

from quantlens.report.between_models import diff_models
from quantlens.report.between_plans import diff
from quantlens.report.change import Change, OperatorChange, Rewrite
from quantlens.report.diff import Diff
from quantlens.report.row import Explanation, Row
from quantlens.report.snapshot import Snapshot, as_it_is
from quantlens.report.summary import Summary

__all__ = [
    "Change",
    "Diff",
    "Explanation",
    "OperatorChange",
    "Rewrite",
    "Row",
    "Snapshot",
    "Summary",
    "as_it_is",
    "diff",
    "diff_models",
]
