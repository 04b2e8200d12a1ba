"""Everything that the panels show for one recipe. Made off the UI thread, and then frozen."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from quantlens.data import Dataset
from quantlens.graph import TensorId
from quantlens.plan import Status
from quantlens.recipe import Recipe
from quantlens.workspace import History, Snapshot, Workspace
from quantlens_gui.state.diff_lines import Changes
from quantlens_gui.state.outline import Outline, abbreviate
from quantlens_gui.state.tensor_groups import TensorGroups


class Stage(StrEnum):
    """The work behind a view, in order. Each is also the name of its job in the status bar."""

    PLAN = "Planning"
    MEASURE = "Measuring"
    REFINE = "Refining"


class Request(NamedTuple):
    history: History
    recipe: Recipe  # The history's, except during a drag.
    against: Recipe | Path | None  # What the diff compares with.
    is_against_previous: bool = False

    @property
    def is_preview(self) -> bool:
        return self.recipe != self.history.recipe


@dataclass(frozen=True, eq=False)
class View:
    request: Request
    snapshot: Snapshot
    dataset: Dataset | None
    outline: Outline
    baseline_recipe: Recipe | None  # None where the diff is against a model, or there is none.
    changes: Changes
    groups: TensorGroups
    workspace: Workspace  # The one that made the snapshot.
    next_stage: Stage | None  # What it would take to finish this view.
    wants_baseline: bool = True  # Whether that work is done for the baseline too.

    @property
    def is_placeholder(self) -> bool:
        """It has the model's structure, but its decisions mean nothing yet."""
        return self.next_stage is Stage.PLAN

    @property
    def skipped(self) -> frozenset[TensorId]:
        return self.groups.having(Status.SKIPPED)

    def label(self, key: str) -> str:
        """A short name for a tensor or an operator."""
        if operator := self.snapshot.graph.operators.get(key):
            return abbreviate(operator.label)
        return self.outline.short(self.snapshot.name_of(key))

    def full_name(self, key: str) -> str:
        operator = self.snapshot.graph.operators.get(key)
        return operator.label if operator else self.snapshot.name_of(key)
