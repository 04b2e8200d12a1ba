"""Trying a recipe: planning it on some samples, and judging it on others."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from quantlens._util import text
from quantlens._util.errors import JobError, QuantlensError
from quantlens.cost import estimated_time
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


class Costs(NamedTuple):
    time: float  # Estimated, as a share of the source's.
    latency: float | None = None  # The same as measured. It and the arena are only for a budget.
    arena: int | None = None


def estimated_costs(snapshot: Snapshot) -> Costs:
    target = snapshot.recipe.settings.target
    return Costs(
        estimated_time(snapshot.result, target) / (estimated_time(snapshot.source, target) or 1)
    )


@dataclass(frozen=True)
class Point:
    """A recipe that has been run."""

    recipe: Recipe
    bytes: int
    layers: Mapping[str, int]  # How many there are of each type.
    comparison: Comparison
    costs: Costs

    @property
    def sqnr(self) -> float:
        return -math.inf if self.comparison.sqnr is None else self.comparison.sqnr

    @property
    def agreement(self) -> float | None:
        return self.comparison.verdict.agreement if self.comparison.verdict else None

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
        if self.agreement is not None:
            figures.insert(1, f"agreement {self.agreement:.1f}")
        if self.costs.latency is not None:
            figures.append(f"{self.costs.latency:.2f} of the source's latency")
        if self.costs.arena is not None:
            figures.append(f"an arena of {text.count(self.costs.arena, 'byte')}")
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
            "agreement": self.agreement,
            "latency_ratio": self.costs.latency,
            "arena_bytes": self.costs.arena,
            "top1": self.top1 and self.top1.other,
            "drop": self.top1 and self.top1.drop,
            "layers": dict(self.layers),
            "recipe": recipe_to_toml(self.recipe),
        }


class Trials:
    def __init__(
        self,
        fold: Fold,
        costs: Callable[[Snapshot], Costs],
        runner: Runner,
        on_point: Callable[[Point], None] | None,
    ) -> None:
        self.fold, self.runner, self._on_point = fold, runner, on_point
        self._costs = costs
        self.results: dict[Recipe, Point | None] = {}
        self.refusal: QuantlensError | None = None  # Why the first recipe that failed did.
        self._judged: list[tuple[Judge, Mapping[Use, Decision], Comparison]] = []

    @property
    def points(self) -> list[Point]:
        return [point for point in self.results.values() if point]

    def run(self, recipe: Recipe) -> Point | None:
        """None if it cannot be exported, or does not run."""
        if recipe not in self.results:
            self.results[recipe] = point = self.run_on(self.fold, recipe)
            if point and self._on_point:
                self._on_point(point)
        return self.results[recipe]

    def run_on(self, fold: Fold, recipe: Recipe) -> Point | None:
        snapshot = fold.fitting.snapshot(recipe, self.runner.progress)
        refusal = snapshot.obstacle
        if not refusal:
            try:
                comparison = self._compare(fold.judge, snapshot)
                return Point(
                    recipe,
                    snapshot.summary.estimated_bytes,
                    layer_types(snapshot.plan),
                    comparison,
                    self._costs(snapshot),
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
