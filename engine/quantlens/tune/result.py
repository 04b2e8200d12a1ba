"""What tuning found."""

import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from quantlens import text
from quantlens.graph import TensorId
from quantlens.recipe import Recipe, recipe_to_toml
from quantlens.tune.budget import Budget


class Sensitivity(NamedTuple):
    """The output's signal to error in dB with one stage quantized, and the rest in float."""

    tensor: TensorId  # What the stage's first operator writes.
    name: str
    sqnr_8: float
    sqnr_4: float | None  # None for a layer that has no 4-bit form.


@dataclass(frozen=True)
class Point:
    """A recipe, written as a file and run."""

    recipe: Recipe
    bytes: int
    layers: Mapping[str, int]  # How many there are of each type.
    sqnr: float  # Of the worst output.
    top1: float | None  # A share; None without labels.
    drop: float | None  # Points of top-1 below the float model.
    # With a margin for chance: what other samples may well give.
    cautious_sqnr: float
    cautious_drop: float | None

    def meets(self, budget: Budget, cautiously: bool = False) -> bool:
        return self.shortfall(budget, cautiously) <= 0

    def shortfall(self, budget: Budget, cautiously: bool = False) -> float:
        if budget.kind == "max_size":
            return self.bytes - budget.limit
        if budget.kind == "min_sqnr":
            return budget.limit - (self.cautious_sqnr if cautiously else self.sqnr)
        drop = self.cautious_drop if cautiously else self.drop
        assert drop is not None
        return drop - budget.limit

    @property
    def other_layers(self) -> int:
        """Those that are not integer."""
        return self.layers.get("hybrid", 0) + self.layers.get("float", 0)

    @property
    def figures(self) -> str:
        figures = [text.count(self.bytes, "byte"), text.decibels(self.sqnr)]
        if self.top1 is not None and self.drop is not None:
            figures.append(f"top-1 {self.top1:.1%} (float {self.top1 + self.drop / 100:.1%})")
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
            "top1": self.top1,
            "drop": self.drop,
            "layers": dict(self.layers),
            "recipe": recipe_to_toml(self.recipe),
        }


@dataclass(frozen=True)
class Tuning:
    budget: Budget
    start: Recipe
    best: Point  # The nearest, if none meets the budget.
    points: tuple[Point, ...]  # By size.
    ranking: tuple[Sensitivity, ...]  # The most sensitive first.
    samples: int  # How many the figures come from.
    held_out: bool  # Whether those were left out of the fitting.
    warnings: tuple[str, ...]

    @property
    def met(self) -> bool:
        return self.best.meets(self.budget)

    @property
    def verdict(self) -> str:
        outcome = "Reached" if self.met else "That cannot be met. The nearest is"
        which = "held out" if self.held_out else "that it was also fitted to"
        return (
            f"Asked for {self.budget}. {outcome} {self.best.figures}, checked with "
            f"{text.count(self.samples, 'sample')} {which}. Layers: {self.best.types}."
        )

    def to_toml(self) -> str:
        comment = "".join(f"# {line}\n" for line in textwrap.wrap(self.verdict, 90))
        return comment + recipe_to_toml(self.best.recipe)

    def to_json(self) -> dict[str, Any]:
        return {
            "budget": {self.budget.kind: self.budget.limit},
            "met": self.met,
            **self.best.to_json(),
            "samples": self.samples,
            "held_out": self.held_out,
            "warnings": list(self.warnings),
            "ranking": [
                {
                    "id": each.tensor,
                    "name": each.name,
                    "sqnr_8": text.finite(each.sqnr_8),
                    "sqnr_4": None if each.sqnr_4 is None else text.finite(each.sqnr_4),
                }
                for each in self.ranking
            ],
            "points": [point.to_json() for point in self.points],
        }
