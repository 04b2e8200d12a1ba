"""Everything that the panels show for one recipe. Made off the UI thread, and then frozen."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from quantlens.advice import affected, tuning
from quantlens.data import Dataset
from quantlens.formats import read_model
from quantlens.graph import Graph
from quantlens.history import History
from quantlens.plan import Status
from quantlens.recipe import Recipe, read_recipe
from quantlens.report import Diff, Snapshot, as_it_is, diff, diff_models
from quantlens.task import Task
from quantlens.workspace import Workspace
from quantlens_gui.state.lines import NO_CHANGES, Changes, changes_of
from quantlens_gui.state.outline import Outline, brief, outline_of

_MOST_KEPT = 6


class Stage(StrEnum):
    """How much work a view may take. Each is also the name of its job in the status bar."""

    PLAN = "Planning"
    MEASURE = "Measuring"
    REFINE = "Refining"


class Request(NamedTuple):
    history: History
    recipe: Recipe  # The history's, except during a drag.
    against: Recipe | Path | None  # What the diff compares with.


@dataclass(frozen=True)
class View:
    request: Request
    snapshot: Snapshot
    dataset: Dataset | None
    outline: Outline
    changes: Changes
    skipped: dict[str, None]  # In the order of the outline.
    already_quantized: int
    ties: dict[str, list[str]]  # The tensors that share a scale, by their leader.
    affected: dict[str, int]  # By setting.
    chosen: Mapping[str, Any]  # The settings that effort=best turned on.
    next_stage: Stage | None  # What it would take to finish this view.

    @property
    def baseline_recipe(self) -> Recipe | None:
        return self.request.against if isinstance(self.request.against, Recipe) else None

    def label(self, key: str) -> str:
        """A short name for a tensor or an operator."""
        if operator := self.snapshot.graph.operators.get(key):
            return brief(operator.label)
        return self.outline.short(self.snapshot.name_of(key))

    def full_name(self, key: str) -> str:
        operator = self.snapshot.graph.operators.get(key)
        return operator.label if operator else self.snapshot.name_of(key)


class Planner:
    """Owns the workspace, so only the planning thread may call it."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self._finished: dict[Recipe, Snapshot] = {}  # For the baseline, and for undo.
        self._files: dict[Path, Graph | Recipe] = {}
        self._affected: dict[str, int] = {}

    def view(self, request: Request, stage: Stage, task: Task) -> View:
        snapshot, against = self.snapshot(request.recipe, stage, task), self._read(request.against)
        sides, changes = [snapshot], NO_CHANGES
        if isinstance(against, Recipe):
            sides.append(self.snapshot(against, stage, task))
            changes = changes_of(diff(sides[1], snapshot), snapshot)
        elif against:
            changes = changes_of(self._diff_with_file(against, snapshot), snapshot)
        # Cached properties: read here, so that the UI thread never pays for them.
        _ = snapshot.summary, snapshot.warnings, snapshot.obstacle, snapshot.tensors
        outline, decisions = outline_of(snapshot.graph), snapshot.plan.tensors
        skipped = dict.fromkeys(
            entry.key
            for entry in outline.entries
            if entry.role and decisions[entry.key].status is Status.SKIPPED
        )
        if request.recipe == request.history.recipe:  # A drag does not wait for the counts.
            self._affected = affected(snapshot)
        later = list(Stage)[list(Stage).index(stage) + 1 :]  # So that no stage is tried twice.
        wanted = set(map(self._next_stage, sides))
        return View(
            request,
            snapshot,
            self.workspace.dataset(request.recipe.settings),
            outline,
            changes,
            skipped,
            sum(each.status is Status.ALREADY_QUANTIZED for each in decisions.values()),
            _ties(snapshot),
            self._affected,
            self.workspace.chosen_methods(request.recipe),
            next((each for each in later if each in wanted), None),
        )

    def snapshot(self, recipe: Recipe, stage: Stage, task: Task) -> Snapshot:
        snapshot = self._finished.pop(recipe, None) or self.workspace.snapshot(
            recipe, task, "never" if stage is Stage.PLAN else "always", stage is Stage.REFINE
        )
        if self._next_stage(snapshot) is None:
            self._finished = dict([*self._finished.items(), (recipe, snapshot)][-_MOST_KEPT:])
        return snapshot

    def _next_stage(self, snapshot: Snapshot) -> Stage | None:
        if snapshot.pending:
            return Stage.MEASURE
        return None if self.workspace.is_refined(snapshot.recipe) else Stage.REFINE

    def _read(self, against: Recipe | Path | None) -> Recipe | Graph | None:
        """A file is read once for as long as it stays the baseline."""
        if not isinstance(against, Path):
            self._files = {}
            return against
        if against == self.workspace.path:
            return self.workspace.source
        if against not in self._files:
            read = read_recipe if against.suffix.lower() == ".toml" else read_model
            self._files = {against: read(against)}
        return self._files[against]

    def _diff_with_file(self, model: Graph, snapshot: Snapshot) -> Diff:
        if model is self.workspace.source:
            return diff(self._untouched, snapshot)
        return diff_models(model, snapshot.result)

    @cached_property
    def _untouched(self) -> Snapshot:
        return as_it_is(self.workspace.source)


def _ties(snapshot: Snapshot) -> dict[str, list[str]]:
    ties = defaultdict(list)
    for id, decision in snapshot.plan.tensors.items():
        if decision.range and (leader := tuning.leader(snapshot, id)) != id:
            ties[leader].append(id)
    return {leader: [leader, *followers] for leader, followers in ties.items()}
