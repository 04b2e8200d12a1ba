"""What tuning found."""

import textwrap
from dataclasses import dataclass
from typing import Any, NamedTuple

from quantlens._util import text
from quantlens.graph import TensorId
from quantlens.recipe import Recipe, recipe_to_toml
from quantlens.search.budget.limits import Budget
from quantlens.search.trials import Point
from quantlens.workspace import Snapshot


class Sensitivity(NamedTuple):
    """The output's signal to error in dB with one stage quantized, and the rest in float."""

    tensor: TensorId  # What the stage's first operator writes.
    name: str
    sqnr_8: float
    sqnr_4: float | None  # None for a layer that has no 4-bit form.


@dataclass(frozen=True)
class Tuning:
    budget: Budget
    start: Recipe
    best: Point  # The nearest, if none meets the budget.
    snapshot: Snapshot  # Of the best, fitted to all the data.
    points: tuple[Point, ...]  # By size.
    ranking: tuple[Sensitivity, ...]  # The most sensitive first.
    samples: int  # How many the figures come from.
    held_out: bool  # Whether those were left out of the fitting.
    warnings: tuple[str, ...]

    @property
    def met(self) -> bool:
        return self.budget.is_met(self.best)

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
            "budget": self.budget.values,
            "met": self.met,
            **self.best.to_json(),
            "samples": self.samples,
            "held_out": self.held_out,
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
