"""Planning the recipes that might be offered as fixes."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

from quantlens._util.errors import InputError, JobError
from quantlens._util.progress import Progress
from quantlens.cost import arena, estimated_time
from quantlens.explain.fix import Fix
from quantlens.explain.hand_tuning import is_quantized
from quantlens.graph import TensorId
from quantlens.plan import Status
from quantlens.recipe import Recipe
from quantlens.workspace import Snapshot, Workspace
from quantlens.workspace.unsupported import unsupported

_KEPT_SNAPSHOTS = 6


@dataclass(frozen=True)
class Outcome:
    """How a recipe's plan differs from the present one."""

    gained: frozenset[TensorId]
    lost: frozenset[TensorId]
    bytes: int
    time: float
    arena_bytes: int | None

    def as_fix(self, label: str, recipe: Recipe, agreement: float | None) -> Fix:
        counts = len(self.gained), len(self.lost), self.bytes
        return Fix(label, recipe, *counts, agreement, self.time, self.arena_bytes)


def _refused(snapshot: Snapshot) -> int:
    return sum(each.is_refused for each in unsupported(snapshot).all)


def _running_costs(snapshot: Snapshot) -> tuple[float, int | None]:
    """Its estimated time, and its arena if it has one."""
    target = snapshot.recipe.settings.target
    memory = None if _refused(snapshot) else arena(snapshot.result, target)
    return estimated_time(snapshot.result, target), memory.bytes if memory else None


class Trials:
    def __init__(
        self, workspace: Workspace, snapshot: Snapshot, progress: Progress, refine: bool = False
    ) -> None:
        """With `refine`, the slow accuracy methods run for each recipe, so that all are judged."""
        self._refine = refine
        self._workspace, self._present, self._progress = workspace, snapshot, progress
        self.count = 0
        # Snapshots are large and outcomes are small, so only a few of the former are kept.
        self.snapshot = lru_cache(_KEPT_SNAPSHOTS)(self._snapshot)
        self.outcome = lru_cache(None)(self._outcome)
        self.runs_left = math.inf
        self.agreement = lru_cache(None)(self._agreement)

    def _snapshot(self, recipe: Recipe) -> Snapshot | None:
        """None for a recipe that cannot be planned, or that newly stops the export or device."""
        self._progress.raise_if_cancelled()
        self.count += 1
        try:
            planned = self._workspace.snapshot(recipe, self._progress, refine=self._refine)
        except (InputError, JobError):
            return None
        if _refused(planned) > _refused(self._present):
            return None
        return None if planned.obstacle and not self._present.obstacle else planned

    @cached_property
    def _quantized(self) -> set[TensorId]:
        return {id for id in self._present.plan.tensors if is_quantized(self._present, id)}

    @cached_property
    def _present_costs(self) -> tuple[float, int | None]:
        return _running_costs(self._present)

    def _outcome(self, recipe: Recipe) -> Outcome | None:
        present, planned = self._present, self.snapshot(recipe)
        if planned is None:
            return None
        unquantized = present.plan.tensors.keys() - self._quantized
        gained = (id for id in unquantized if is_quantized(planned, id))
        lost = (
            id
            for id in self._quantized & planned.plan.tensors.keys()
            if planned.decision(id).status in (Status.SKIPPED, Status.NOT_APPLICABLE)
        )
        bytes = planned.summary.estimated_bytes - present.summary.estimated_bytes
        (time_before, arena_before), (time, arena_after) = (
            self._present_costs,
            _running_costs(planned),
        )
        return Outcome(
            frozenset(gained),
            frozenset(lost),
            bytes,
            time / time_before if time_before and not present.obstacle else 1.0,
            arena_after - arena_before if arena_before and arena_after else None,
        )

    def _agreement(self, recipe: Recipe) -> float | None:
        """None without data, and where weights would have to be fitted first, which is slow."""
        judge = self._workspace.bound(recipe.settings).judge if self.runs_left > 0 else None
        if not judge or not (planned := self.snapshot(recipe)) or not planned.is_refined:
            return None
        self.runs_left -= 1
        try:
            verdict = self._workspace.evaluate(
                planned, recipe.settings, self._progress.silenced()
            ).verdict
        except (InputError, JobError):
            return None
        return verdict.agreement if verdict else None
