"""A fix: proposed as a candidate, and offered once it has been planned."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple

from quantlens._util import text
from quantlens.explain import hand_tuning
from quantlens.graph import Operator
from quantlens.recipe import Recipe, edits, recipe_to_toml
from quantlens.workspace import Snapshot


class Scope(IntEnum):
    TENSOR = 0
    OPERATOR = 1
    KIND = 2
    MODEL = 3


class Candidate(NamedTuple):
    label: str
    scope: Scope
    recipe: Recipe


@dataclass(frozen=True)
class Fix:
    """A whole recipe, and what planning it showed."""

    label: str
    planned: Recipe
    quantizes: int  # Tensors that it quantizes, and that were not.
    unquantizes: int
    bytes: int  # The change in the estimated size.
    agreement: float | None = None  # What the judge finds with it, where that has been run.
    time: float = 1.0  # The estimated running time, as a share of the present plan's.
    arena_bytes: int | None = None  # The change in TFLite Micro's arena, where that is the target.

    def __repr__(self) -> str:
        return f"<Fix {self.label!r}: {self.effect}>"

    @cached_property
    def recipe(self) -> str:
        """As TOML."""
        return recipe_to_toml(self.planned)

    @property
    def costs(self) -> list[str]:
        """The change in size, and those in time and arena that are worth telling."""
        costs = [text.size_change(self.bytes) if self.bytes else "same size"]
        if percent := round(100 * (self.time - 1)):
            costs.append(f"about {abs(percent)}% {'more' if percent > 0 else 'less'} time")
        if self.arena_bytes:
            costs.append(f"arena {text.size_change(self.arena_bytes)}")
        return costs

    @property
    def tensor_changes(self) -> list[str]:
        changes = [
            f"quantizes {text.count(self.quantizes, 'tensor')}" if self.quantizes else "",
            f"leaves {text.count(self.unquantizes, 'tensor')} in float" if self.unquantizes else "",
        ]
        return list(filter(None, changes))

    @property
    def effect(self) -> str:
        agreement = "" if self.agreement is None else f"agreement {self.agreement:.1f}"
        parts = [*self.tensor_changes, *self.costs, agreement]
        effect = " · ".join(filter(None, parts))
        return effect[0].upper() + effect[1:]

    def to_json(self) -> dict[str, Any]:
        keys = "label", "recipe", "effect", "quantizes", "unquantizes", "bytes", "agreement"
        return {key: getattr(self, key) for key in keys}


@dataclass(frozen=True)
class Finding:
    """A flag in words, with the fixes that clear it."""

    code: str  # Stable; the wording is not.
    message: str
    fixes: list[Fix]

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "fixes": [fix.to_json() for fix in self.fixes]}


def for_operators(
    snapshot: Snapshot, operators: Iterable[Operator], action: str, **values: Any
) -> Iterator[Candidate]:
    if chosen := list(dict.fromkeys(operators)):
        labels = text.listing((operator.label for operator in chosen), most=3)
        recipe = hand_tuning.with_operator_values(snapshot, chosen, snapshot.recipe, **values)
        yield Candidate(f"{action} for {labels}", Scope.OPERATOR, recipe)


def for_kinds(
    snapshot: Snapshot, operators: Iterable[Operator], action: str, **values: Any
) -> Iterator[Candidate]:
    if kinds := sorted({operator.display_kind for operator in operators}):
        recipe = edits.with_values(snapshot.recipe, [{"op": kind} for kind in kinds], **values)
        yield Candidate(f"{action} for every {text.listing(kinds)}", Scope.KIND, recipe)


def for_model(snapshot: Snapshot, action: str, **values: Any) -> Iterator[Candidate]:
    recipe = snapshot.recipe.with_settings(values)
    yield Candidate(f"{action} for the whole model", Scope.MODEL, recipe)
