"""Trying a recipe: planning it on each fold's samples, and judging it on the others."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from quantlens._util import text
from quantlens._util.errors import JobError, QuantlensError
from quantlens.graph import Use
from quantlens.metrics import Comparison, Judge, Runner, Top1
from quantlens.plan import Decision
from quantlens.plan.summary import layer_types
from quantlens.recipe import Recipe, recipe_to_toml
from quantlens.runtime import RuntimeFailure
from quantlens.workspace import Snapshot, Workspace


class Fold(NamedTuple):
    fitting: Workspace
    judge: Judge


@dataclass(frozen=True)
class Point:
    """A recipe that has been run."""

    recipe: Recipe
    bytes: int
    layers: Mapping[str, int]  # How many there are of each type.
    comparison: Comparison  # Of the first fold, but with the losses of them all.

    @property
    def sqnr(self) -> float:
        return -math.inf if self.comparison.sqnr is None else self.comparison.sqnr

    @property
    def top1(self) -> Top1 | None:
        return self.comparison.top1

    @property
    def other_layers(self) -> int:
        """Those that are not integer."""
        return self.layers.get("hybrid", 0) + self.layers.get("float", 0)

    @property
    def figures(self) -> str:
        figures = [text.count(self.bytes, "byte"), text.decibels(self.sqnr)]
        if self.top1:
            figures.append(f"top-1 {self.top1.other:.1%} (float {self.top1.reference:.1%})")
        return ", ".join(figures)

    @property
    def types(self) -> str:
        return ", ".join(f"{count} {type}" for type, count in self.layers.items()) or "none"

    @property
    def description(self) -> str:
        return f"{self.figures}. Layers: {self.types}."

    def to_json(self) -> dict[str, Any]:
        return {
            "bytes": self.bytes,
            "sqnr": text.finite(self.sqnr),
            "top1": self.top1 and self.top1.other,
            "drop": self.top1 and self.top1.drop,
            "layers": dict(self.layers),
            "recipe": recipe_to_toml(self.recipe),
        }


class Trials:
    def __init__(
        self, folds: Sequence[Fold], runner: Runner, on_point: Callable[[Point], None] | None
    ) -> None:
        self.folds, self.runner, self._on_point = folds, runner, on_point
        self.results: dict[Recipe, Point | None] = {}
        self.refusal: QuantlensError | None = None  # Why the first recipe that failed did.
        self._judged: list[tuple[Judge, Mapping[Use, Decision], Comparison]] = []

    @property
    def points(self) -> list[Point]:
        return [point for point in self.results.values() if point]

    def run(self, recipe: Recipe) -> Point | None:
        """None if it cannot be exported, or does not run."""
        if recipe not in self.results:
            by_fold = [self.run_on(fold, recipe) for fold in self.folds]
            point = by_fold[0] if all(by_fold) else None
            if point:
                losses = np.concatenate([each.comparison.losses for each in by_fold if each])
                point = replace(point, comparison=replace(point.comparison, losses=losses))
                if self._on_point:
                    self._on_point(point)
            self.results[recipe] = point
        return self.results[recipe]

    def run_on(self, fold: Fold, recipe: Recipe) -> Point | None:
        snapshot = fold.fitting.snapshot(recipe, self.runner.progress)
        refusal = snapshot.obstacle
        if not refusal:
            try:
                comparison = self._compare(fold.judge, snapshot)
                return Point(
                    recipe, snapshot.summary.estimated_bytes, layer_types(snapshot.plan), comparison
                )
            except RuntimeFailure as failure:
                refusal = JobError(f"The quantized model does not run on LiteRT: {failure}.")
        self.refusal = self.refusal or refusal
        return None

    def _compare(self, judge: Judge, snapshot: Snapshot) -> Comparison:
        """A recipe that changes nothing in the plan is not run again."""
        for earlier_judge, reads, comparison in self._judged:
            if earlier_judge is judge and reads == snapshot.plan.reads:
                return comparison
        comparison = judge.compare(self.runner, snapshot.result)
        self._judged.append((judge, snapshot.plan.reads, comparison))
        return comparison
