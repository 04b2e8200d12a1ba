"""Changing a recipe's rules. They are numbered from 1, as users see them."""

from collections.abc import Collection, Iterable, Mapping, Set
from dataclasses import replace
from typing import Any

from quantlens._util import text
from quantlens.graph import Graph, TensorId
from quantlens.recipe.recipe import Recipe
from quantlens.recipe.rule import RULE_KEYS, SELECTORS, Rule

_GLOB_MARKS = frozenset("*?[")
_SELECTING = frozenset({*SELECTORS, "enabled", "after_passes"})


def selector(id: TensorId, *graphs: Graph) -> str:
    """How a rule names a tensor: by its name if that is unique, and otherwise by its id."""
    name = next(graph.tensors[id].name for graph in graphs if id in graph.tensors)
    named = {each for graph in graphs for each in graph.names.get(name, ())}
    return name if name and named == {id} and _GLOB_MARKS.isdisjoint(name) else id


def with_values(recipe: Recipe, selected: Iterable[Mapping[str, str]], **values: Any) -> Recipe:
    """Add a last rule for each selection. Earlier rules for the same one give up those keys."""
    rules = [Rule.parse({**each, **values}) for each in selected]
    kept = without_keys(recipe, {rule.selector for rule in rules}, values)
    return kept.with_rules([*kept.rules, *rules])


def without_keys(recipe: Recipe, selected: Collection[str], keys: Collection[str]) -> Recipe:
    """Strip the rules with these selectors, and drop any that then set nothing."""

    def stripped(rule: Rule) -> Rule | None:
        if rule.selector not in selected:
            return rule
        values = {key: value for key, value in rule.to_mapping().items() if key not in keys}
        return Rule.parse(values) if values.keys() - _SELECTING else None

    return recipe.with_rules(filter(None, map(stripped, recipe.rules)))


def without_listed(recipe: Recipe, names: Set[str], key: str) -> Recipe:
    """Take these tensors out of the lists of the rules that set this key and nothing else."""

    def shortened(rule: Rule) -> Rule | None:
        if not rule.tensors or rule.range or rule.edge_type or [*dict(rule.settings)] != [key]:
            return rule
        left = tuple(name for name in rule.tensors if name not in names)
        return replace(rule, tensors=left) if left else None

    return recipe.with_rules(filter(None, map(shortened, recipe.rules)))


def with_replaced(recipe: Recipe, number: int, rule: Rule) -> Recipe:
    return recipe.with_rules([*recipe.rules[: number - 1], rule, *recipe.rules[number:]])


def with_enabled(recipe: Recipe, number: int, enabled: bool) -> Recipe:
    return with_replaced(recipe, number, replace(recipe.rules[number - 1], enabled=enabled))


def without_rule(recipe: Recipe, number: int) -> Recipe:
    return recipe.with_rules([*recipe.rules[: number - 1], *recipe.rules[number:]])


def subject(rule: Rule) -> str:
    if rule.tensors:
        return text.count(len(rule.tensors), "tensor")
    if rule.block:
        return rule.block if rule.block[-1].isdigit() else f"every {rule.block}"
    return rule.tensor or f"every {rule.op}"


def effect(rule: Rule) -> str:
    parts = [f"{key}={RULE_KEYS[key].text(value)}" for key, value in rule.settings]
    if rule.range:
        bounds = ("auto" if bound is None else f"{bound:.4g}" for bound in rule.range)
        parts.insert(0, " … ".join(bounds).replace("-", "−"))
    if rule.edge_type:
        parts.append(f"edge_type={rule.edge_type}")
    return ", ".join(parts)


def describe(rule: Rule) -> str:
    return f"{subject(rule)}: {effect(rule)}{'' if rule.enabled else ' (off)'}"
