"""Settings and rules together."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from quantlens._util.errors import InputError
from quantlens.recipe.rule import Rule
from quantlens.recipe.settings import INTEGER_MODES, SETTINGS, Settings


@dataclass(frozen=True)
class Recipe:
    settings: Settings = field(default_factory=Settings)
    rules: tuple[Rule, ...] = ()  # Later rules win.

    def with_settings(self, values: Mapping[str, Any]) -> Self:
        return replace(self, settings=self.settings.changed(values))

    def with_rules(self, rules: Iterable[Rule]) -> Self:
        return replace(self, rules=tuple(rules))

    def with_rule(self, rule: Rule) -> Self:
        return self.with_rules([*self.rules, rule])

    def reading(self) -> "Recipe":
        """Only the settings that say how the data and the outputs are read."""
        keys = (key for key, setting in SETTINGS.items() if setting.group in ("data", "task"))
        return Recipe().with_settings({key: self.settings.get(key) for key in keys})

    def without_ranges(self) -> Self:
        rules = (replace(rule, range=None) for rule in self.rules)
        return self.with_rules(rule for rule in rules if rule.settings or rule.edge_type)

    def with_assignments(self, assignments: Iterable[str]) -> Self:
        """Apply KEY=VALUE texts, as `--set` gives them."""
        values = {}
        for assignment in assignments:
            key, equals, value = assignment.partition("=")
            if not equals:
                raise InputError(f"--set takes KEY=VALUE, such as mode=dynamic, not {key!r}.")
            values[key.strip()] = value
        return self.with_settings(values)

    @property
    def modes(self) -> set[str]:
        return self.values_of("mode")

    @property
    def needs_ranges(self) -> bool:
        return not self.modes.isdisjoint(INTEGER_MODES)

    def values_of(self, key: str) -> set[Any]:
        """The model's value of a setting, and those that rules give it."""
        ruled = (dict(rule.settings) for rule in self.rules if rule.enabled)
        return {self.settings.get(key), *(each[key] for each in ruled if key in each)}

    def check(self) -> None:
        """Refuse values that are each right, but contradict one another."""
        edges = {key: self.settings.get(key) for key in ("input_type", "output_type")}
        for number, rule in enumerate(self.rules, start=1):
            if rule.enabled and rule.edge_type:
                edges[f"Rule {number}'s edge_type"] = rule.edge_type
        for key, dtype in edges.items():
            if dtype != "float32" and not self.needs_ranges:
                raise InputError(
                    f"{key}={dtype} needs an integer mode, and the mode is {self.settings.mode}. "
                    "Use mode=int8, uint8 or int16x8, or set the type to float32."
                )
