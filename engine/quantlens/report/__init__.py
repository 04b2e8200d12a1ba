"""Views of a plan: rows, summaries and diffs. They read it, and decide nothing."""

from quantlens.report.diff import Change, Diff, diff
from quantlens.report.row import Explanation, Row
from quantlens.report.snapshot import Snapshot
from quantlens.report.summary import Summary

__all__ = ["Change", "Diff", "Explanation", "Row", "Snapshot", "Summary", "diff"]
