"""Everything that the panels show for one recipe. Made off the UI thread, and then frozen."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from quantlens.history import History
from quantlens.plan import Status
from quantlens.recipe import Recipe
from quantlens.report import Snapshot, diff
from quantlens.task import Task
from quantlens.workspace import Measure, Workspace
from quantlens_gui.state.lines import NO_CHANGES, Changes, changes_of
from quantlens_gui.state.outline import Outline, outline_of

_MOST_KEPT = 6


class Request(NamedTuple):
    history: History
    recipe: Recipe  # The history's, except during a drag.
    against: Recipe | Path | None  # What the diff compares with.


@dataclass(frozen=True)
class View:
    request: Request
    snapshot: Snapshot
    outline: Outline
    changes: Changes
    changed: frozenset[str]
    skipped: dict[str, None]  # In the order of the outline.
    skipped_by_setting: Counter[str | None]
    pending: bool

    @property
    def baseline_recipe(self) -> Recipe | None:
        return self.request.against if isinstance(self.request.against, Recipe) else None

    def label(self, key: str) -> str:
        """A short name for a tensor or an operator."""
        if operator := self.snapshot.graph.operators.get(key):
            return operator.label
        return self.outline.short(self.snapshot.name_of(key))

    def full_name(self, key: str) -> str:
        return self.snapshot.name_of(key) if key in self.snapshot.tensors else self.label(key)


class Planner:
    """Owns the workspace, so only the planning thread may call it."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self._recent: dict[Recipe, Snapshot] = {}  # For the baseline, and for undo.

    def view(self, request: Request, measure: Measure, task: Task) -> View:
        snapshot = self.snapshot(request.recipe, measure, task)
        changes = None
        if isinstance(request.against, Recipe):
            changes = diff(self.snapshot(request.against, measure, task), snapshot)
        # Cached properties: read here, so that the UI thread never pays for them.
        _ = snapshot.summary, snapshot.warnings, snapshot.obstacle, snapshot.tensors
        outline, decisions = outline_of(snapshot.graph), snapshot.plan.tensors
        skipped = dict.fromkeys(
            entry.key
            for entry in outline.entries
            if entry.role and decisions[entry.key].status is Status.SKIPPED
        )
        return View(
            request,
            snapshot,
            outline,
            NO_CHANGES if changes is None else changes_of(changes),
            frozenset(change.id for change in changes or ()),
            skipped,
            Counter(reason.cause.setting for id in skipped for reason in decisions[id].reasons),
            pending=snapshot.pending or bool(changes is not None and changes.before.pending),
        )

    def snapshot(self, recipe: Recipe, measure: Measure, task: Task) -> Snapshot:
        snapshot = self._recent.pop(recipe, None) or self.workspace.snapshot(recipe, task, measure)
        if not snapshot.pending:
            self._recent = dict([*self._recent.items(), (recipe, snapshot)][-_MOST_KEPT:])
        return snapshot
