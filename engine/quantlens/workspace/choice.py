"""What the search added to a recipe, and what each of its steps earned."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

from quantlens._util import text
from quantlens.methods import METHODS
from quantlens.recipe import Recipe, Rule, recipe_to_toml
from quantlens.recipe.settings.values import assignments


class Step(NamedTuple):
    name: str
    agreement: float | None  # After it, on the samples of the search.
    is_kept: bool


@dataclass(frozen=True)
class Choice:
    settings: Mapping[str, Any] = field(default_factory=dict)
    rules: tuple[Rule, ...] = ()  # The user's own rules win over these.
    steps: tuple[Step, ...] = ()
    warnings: tuple[str, ...] = ()

    def applied_to(self, recipe: Recipe) -> Recipe:
        """An ordinary recipe, which needs no search and gives the same export."""
        chosen = recipe.with_settings({**self.settings, "effort": "fast"})
        return chosen.with_rules(
            [
                *(replace(each, after_passes=True, by_search=True) for each in self.rules),
                *recipe.rules,
            ]
        )

    def without_fitting(self) -> Self:
        """Without the methods that must run again for every other plan."""
        slow = {each.setting for each in METHODS if each.visitor}
        return replace(self, settings={k: v for k, v in self.settings.items() if k not in slow})

    def after(self, step: str, agreement: float | None, is_kept: bool) -> Self:
        return replace(self, steps=(*self.steps, Step(step, agreement, is_kept)))

    @property
    def has_additions(self) -> bool:
        return bool(self.settings or self.rules)

    @property
    def suits_any_ranges(self) -> bool:
        """Hand ranges then lie on top of it, so that editing one needs no search."""
        return bool(self.steps) and not self.rules

    @property
    def sentences(self) -> list[str]:
        """What was done, and what each step earned. There are none where the plain plan served."""
        if len(self.steps) < 2:
            return []
        told = (
            f"{name} {'unknown' if value is None else f'{value:.1f}'}"
            + ("" if kept else " (not kept)")
            for name, value, kept in self.steps
        )
        changes = [assignments(self.settings)] if self.settings else []
        changes += [f"{text.count(len(self.rules), 'rule')} for widening"] if self.rules else []
        return [
            f"Agreement on the search's own samples, step by step: {', '.join(told)}.",
            f"The search added {', and '.join(changes) or 'nothing'}.",
        ]

    def to_json(self, recipe: Recipe) -> dict[str, Any]:
        steps = [
            {"name": name, "agreement": value, "kept": kept} for name, value, kept in self.steps
        ]
        return {"steps": steps, "recipe": recipe_to_toml(self.applied_to(recipe))}
