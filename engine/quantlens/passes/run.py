"""Running the passes in order, and remembering what each did."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any
from weakref import WeakKeyDictionary

from quantlens.graph import Graph, OperatorId, TensorId
from quantlens.passes.base import Match, Pass, Rewritten
from quantlens.passes.fix_batch import FIX_BATCH
from quantlens.passes.stand_ins import stand_in_pass
from quantlens.reasons import Reason
from quantlens.recipe import Recipe, Selection
from quantlens.targets import TARGETS, Target


@dataclass(frozen=True)
class PassOutcome:
    setting: str
    found: int  # The places that it can rewrite, whether or not its toggle is on.
    operators_removed: tuple[OperatorId, ...] = ()
    operators_added: tuple[OperatorId, ...] = ()


@dataclass(frozen=True)
class Prepared:
    """The graph after the passes, and the way back to the source."""

    source: Graph
    graph: Graph
    outcomes: tuple[PassOutcome, ...] = ()
    removed: Mapping[TensorId, Reason] = field(default_factory=dict)
    became: Mapping[TensorId, tuple[TensorId, ...]] = field(default_factory=dict)
    changed: Mapping[TensorId, Reason] = field(default_factory=dict)
    # Near misses, and matches that a recipe rules out.
    left_alone: Mapping[OperatorId, Reason] = field(default_factory=dict)
    made_with: Mapping[TensorId, tuple[TensorId, ...]] = field(default_factory=dict)
    widened: frozenset[OperatorId] = frozenset()
    bounded_by: Mapping[TensorId, TensorId] = field(default_factory=dict)  # In order of making.

    def selection(self, recipe: Recipe) -> Selection:
        return Selection(recipe, self.graph, self.source, self.became, self.made_with, self.widened)


class PassRunner:
    """Runs passes over one model. Two recipes that accept the same matches get the same graph."""

    def __init__(self, source: Graph, passes: Sequence[Pass[Any]]) -> None:
        self.source = source
        self._passes = passes
        most_for_target = max(len(_passes_for(each)) for each in TARGETS.values())
        remembered = lru_cache(
            maxsize=4 * (sum(min(each.rounds, 2) for each in passes) + most_for_target)
        )
        self._find = remembered(_matches)
        self._rewrite = remembered(_rewrite)
        self._differences = remembered(_differences)
        # Each graph comes from one chain of rewrites, so its way back to the source never changes.
        self._histories: WeakKeyDictionary[Graph, dict[str, Any]] = WeakKeyDictionary()

    def run(self, recipe: Recipe, after: Prepared | None = None) -> Prepared:
        prepared = after or Prepared(self.source, self.source)
        for_target = () if after else _passes_for(TARGETS[recipe.settings.target])
        heeded = recipe.with_rules(rule for rule in recipe.rules if not rule.after_passes)
        for step in self._passes:
            prepared = self._run_one(step, prepared, heeded)
        for step in for_target:
            prepared = self._run_one(step, prepared, recipe)
        return prepared

    def _run_one(self, step: Pass[Any], before: Prepared, recipe: Recipe) -> Prepared:
        found = sum(not match.near_miss for match in self._find(step, before.graph))
        after = before
        for _ in range(step.rounds if recipe.settings.get(step.setting) else 0):
            graph, after = after.graph, self._round(step, after, recipe)
            if after.graph is graph:
                break
        outcome = PassOutcome(step.setting, found, *self._differences(before.graph, after.graph))
        return replace(after, outcomes=(*before.outcomes, outcome))

    def _round(self, step: Pass[Any], before: Prepared, recipe: Recipe) -> Prepared:
        matches: Sequence[Match] = self._find(step, before.graph)
        if not matches:
            return before

        selection, left_alone, accepted = before.selection(recipe), dict(before.left_alone), []
        widened = set(before.widened)
        for match in matches:
            if not step.is_needed(before.graph, match, selection):
                continue
            refusal = (
                match.reason if match.near_miss else step.objection(before.graph, match, selection)
            )
            if refusal:
                left_alone.update(dict.fromkeys(match.operators, refusal))
                widened.update(step.widens(before.graph, match, refusal))
            else:
                accepted.append(match)
        before = replace(before, left_alone=left_alone, widened=frozenset(widened))
        if not accepted:
            return before

        result, gone = self._rewrite(step, before.graph, tuple(accepted))
        if result.graph not in self._histories:
            self._histories[result.graph] = {
                "removed": {**before.removed, **gone},
                "became": _chained(before.became, result),
                "changed": {**before.changed, **result.changed},
                "made_with": _with_parts(before.made_with, result.made_with),
                "bounded_by": {**before.bounded_by, **result.bounded_by},
            }
        return replace(before, graph=result.graph, **self._histories[result.graph])


def _passes_for(target: Target) -> list[Pass[Any]]:
    """The passes that a target needs. They have no toggle, and run after the others."""
    fixing = [FIX_BATCH] if target.fixed_shapes else []
    return [*fixing, *map(stand_in_pass, target.rewrites)]


def _matches(step: Pass[Any], graph: Graph) -> Sequence[Match]:
    matches = step.find(graph)
    if step.enters_composites or not graph.decompositions:
        return matches
    inside = {
        each.id for index in graph.decompositions for each in graph.subgraphs[index].operators
    }
    return [match for match in matches if inside.isdisjoint(match.operators)]


def _rewrite(
    step: Pass[Any], graph: Graph, matches: tuple[Match, ...]
) -> tuple[Rewritten, dict[TensorId, Reason]]:
    """The result, and why each lost tensor went."""
    result = step.rewrite(graph, matches)
    gone = {id: matches[0].reason for id in graph.tensors if id not in result.graph.tensors}
    for match in matches:
        for operator in (graph.operators[id] for id in match.operators):
            touched = gone.keys() & {*operator.inputs, *operator.outputs}
            gone.update({str(id): match.reason for id in touched})
    return result, gone


def _differences(before: Graph, after: Graph) -> tuple[tuple[OperatorId, ...], ...]:
    """The operators that were removed, and those that were added."""
    old, new = before.operators, after.operators
    return tuple(id for id in old if id not in new), tuple(id for id in new if id not in old)


def _chained(
    earlier: Mapping[TensorId, tuple[TensorId, ...]], result: Rewritten
) -> dict[TensorId, tuple[TensorId, ...]]:
    def now(ids: tuple[TensorId, ...]) -> tuple[TensorId, ...]:
        followed = (new for id in ids for new in result.became.get(id, (id,)))
        return tuple(id for id in dict.fromkeys(followed) if id in result.graph.tensors)

    return {id: now(ids) for id, ids in earlier.items()} | dict(result.became)


def _with_parts(
    earlier: Mapping[TensorId, tuple[TensorId, ...]], later: Mapping[TensorId, tuple[TensorId, ...]]
) -> dict[TensorId, tuple[TensorId, ...]]:
    """A part may itself be taken apart by a later pass."""
    return dict(later) | {
        id: (*parts, *(new for each in (id, *parts) for new in later.get(each, ())))
        for id, parts in earlier.items()
    }
