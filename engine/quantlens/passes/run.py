"""Running the passes in order, and remembering what each did."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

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

    def selection(self, recipe: Recipe) -> Selection:
        return Selection(recipe, self.graph, self.source, self.became, self.made_with, self.widened)


class PassRunner:
    """Runs passes over one model. An edit that changes no pass's choice gets the same graph."""

    def __init__(self, source: Graph, passes: Sequence[Pass[Any]]) -> None:
        self.source = source
        self._passes = passes
        most_for_target = max(len(_passes_for(each)) for each in TARGETS.values())
        remembered = lru_cache(maxsize=4 * (len(passes) + most_for_target))
        self._find = remembered(lambda step, graph: step.find(graph))
        self._rewrite = remembered(_rewrite)

    def run(self, recipe: Recipe, after: Prepared | None = None) -> Prepared:
        prepared = after or Prepared(self.source, self.source)
        for_target = () if after else _passes_for(TARGETS[recipe.settings.target])
        for step in (*self._passes, *for_target):
            prepared = self._run_one(step, prepared, recipe)
        return prepared

    def _run_one(self, step: Pass[Any], before: Prepared, recipe: Recipe) -> Prepared:
        matches: Sequence[Match] = self._find(step, before.graph)
        outcome = PassOutcome(step.setting, sum(not match.near_miss for match in matches))
        if not matches or not recipe.settings.get(step.setting):
            return replace(before, outcomes=(*before.outcomes, outcome))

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
            return replace(before, outcomes=(*before.outcomes, outcome))

        result, gone, operators = self._rewrite(step, before.graph, tuple(accepted))
        return Prepared(
            self.source,
            result.graph,
            (*before.outcomes, PassOutcome(step.setting, outcome.found, *operators)),
            {**before.removed, **gone},
            _chained(before.became, result),
            {**before.changed, **result.changed},
            left_alone,
            _with_parts(before.made_with, result.made_with),
            before.widened,
        )


def _passes_for(target: Target) -> list[Pass[Any]]:
    """They have no toggle: the target turns them on, after the others."""
    fixing = [FIX_BATCH] if target.fixed_shapes else []
    return [*fixing, *map(stand_in_pass, target.rewrites)]


def _rewrite(
    step: Pass[Any], graph: Graph, matches: tuple[Match, ...]
) -> tuple[Rewritten, dict[TensorId, Reason], tuple[tuple[OperatorId, ...], ...]]:
    """The result, why each lost tensor went, and the operators removed and added."""
    result = step.rewrite(graph, matches)
    gone = {id: matches[0].reason for id in graph.tensors if id not in result.graph.tensors}
    for match in matches:
        for operator in (graph.operators[id] for id in match.operators):
            touched = gone.keys() & {*operator.inputs, *operator.outputs}
            gone.update({str(id): match.reason for id in touched})
    before, after = graph.operators, result.graph.operators
    removed = tuple(id for id in before if id not in after)
    added = tuple(id for id in after if id not in before)
    return result, gone, (removed, added)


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
