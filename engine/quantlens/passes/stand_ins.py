"""Replace operators that the target lacks, or computes wrongly, with equal ones that it runs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from quantlens.graph import Graph, Operator, Subgraph, Tensor, TensorId
from quantlens.passes.base import Match, Pass, Rewritten
from quantlens.reasons.targets import REWRITTEN_FOR_TARGET
from quantlens.recipe import INTEGER_MODES, Selection
from quantlens.targets import TARGETS
from quantlens.targets.stand_in import Rewrite, StandIn


@dataclass(frozen=True, eq=False, kw_only=True)
class _Replacement(Match):
    stand_in: StandIn


@cache
def stand_in_pass(rewrite: Rewrite) -> Pass[_Replacement]:
    return Pass(
        "target",
        lambda graph: list(_find(graph, rewrite)),
        _rewrite,
        is_needed=_is_needed,
        enters_composites=True,
    )


def _find(graph: Graph, rewrite: Rewrite) -> Iterator[_Replacement]:
    for old in graph.operators.values():
        if old.outputs and (stand_in := rewrite(old, graph)):
            reason = REWRITTEN_FOR_TARGET(operator=old.label, what=stand_in.what, why=stand_in.why)
            yield _Replacement(operators=(old.id,), reason=reason, stand_in=stand_in)


def _is_needed(graph: Graph, match: _Replacement, selection: Selection) -> bool:
    old, output = match.stand_in.old, match.stand_in.output
    if output.is_quantized:
        return output.dtype in match.stand_in.needed_in
    mode = TARGETS[selection.recipe.settings.target].mode(old.kind, selection.settings(old).mode)
    return INTEGER_MODES.get(mode, "float32") in match.stand_in.needed_in


def _rewrite(graph: Graph, matches: Sequence[_Replacement]) -> Rewritten:
    by_id = {match.stand_in.old.id: match.stand_in for match in matches}

    def rewritten(subgraph: Subgraph) -> Subgraph:
        operators: list[Operator] = []
        tensors: list[Tensor] = []
        for operator in subgraph.operators:
            stand_in = by_id.get(operator.id)
            operators += stand_in.operators if stand_in else [operator]
            tensors += stand_in.tensors if stand_in else []
        return subgraph.rewritten(operators, tensors)

    result = graph.with_subgraphs(map(rewritten, graph.subgraphs))
    became: dict[TensorId, tuple[TensorId, ...]] = {}
    for old, new in (pair for stand_in in by_id.values() for pair in stand_in.parts):
        if old not in result.tensors:
            became[old] = (*became.get(old, ()), new)
    changed = {match.stand_in.output.id: match.reason for match in matches}
    made_with = {
        stand_in.output.id: tuple(each.outputs[0] for each in stand_in.operators[:-1])
        for stand_in in by_id.values()
    }
    return Rewritten(result, became, changed, made_with)
