"""Passes made of small, independent edits: how an edit is described, refused and applied."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from quantlens.graph import Graph, Operator, OperatorId, Subgraph, Tensor, TensorId
from quantlens.passes.base import Match, Pass, Rewritten
from quantlens.reasons import Reason
from quantlens.reasons.cleanup import RULE_KEEPS_OPERATOR, RULE_KEEPS_TENSOR
from quantlens.recipe import Selection

_MOST_ROUNDS = 8


@dataclass(frozen=True, eq=False, kw_only=True)
class Edit(Match):
    """Takes `operators` out of the graph, and puts `added` in."""

    # One with an old operator's id takes that one's place. Others run where their output was
    # written before, or earlier if it is needed earlier.
    added: tuple[Operator, ...] = ()
    tensors: tuple[Tensor, ...] = ()  # The new ones.
    # For each tensor that goes, the one that stands for it. A rule on it keeps the edit away.
    merged: Mapping[TensorId, TensorId] = field(default_factory=dict)
    # Likewise, where a rule means the same for the new tensor, and so follows it there.
    renamed: Mapping[TensorId, TensorId] = field(default_factory=dict)
    redirected: tuple[TensorId, ...] = ()  # Those of `merged` whose readers read the other now.
    bounded_by: Mapping[TensorId, TensorId] = field(default_factory=dict)  # See `Rewritten`.
    noted: tuple[TensorId, ...] = ()  # Tensors that stay, and show the reason as a note.


def edit_pass(
    setting: str,
    find: Callable[[Graph], Iterable[Edit]],
    is_needed: Callable[[Graph, Edit, Selection], bool] = lambda graph, edit, selection: True,
) -> Pass[Edit]:
    """Of two edits that share an operator, the later is left for the next round to find again."""
    return Pass(
        setting,
        lambda graph: list(_independent(find(graph))),
        apply_edits,
        rule_objection,
        is_needed,
        rounds=_MOST_ROUNDS,
    )


def _independent(edits: Iterable[Edit]) -> Iterator[Edit]:
    taken: set[OperatorId] = set()
    for edit in edits:
        if taken.isdisjoint(edit.operators):
            taken.update(edit.operators)
            yield edit


def rule_objection(graph: Graph, edit: Edit, selection: Selection) -> Reason | None:
    """A rule would be lost with what it selects, or would spread to other operators."""
    if not selection.kind_rules and selection.around_named.isdisjoint(edit.operators):
        return None
    old = [graph.operators[id] for id in edit.operators]
    setting = str(edit.reason.cause.setting)
    written = {id for operator in edit.added for id in operator.outputs}
    lost = (id for each in old for id in each.outputs if id not in written)
    for id in dict.fromkeys((*edit.merged, *(id for id in lost if id not in edit.renamed))):
        if id in selection.ranges:
            return RULE_KEEPS_TENSOR([id], rule=selection.ranges[id][1], toggle=setting)
        if id in selection.named and not _rule_can_follow(graph, edit, id, selection):
            return RULE_KEEPS_TENSOR([id], rule=selection.named[id], toggle=setting)
    for operator in old if selection.kind_rules else ():
        number = selection.kind_rules.get(operator.display_kind.lower())
        if number and all(each.id != operator.id for each in edit.added):
            return RULE_KEEPS_OPERATOR(operator=operator.label, rule=number, toggle=setting)
    return None


def _rule_can_follow(graph: Graph, edit: Edit, id: TensorId, selection: Selection) -> bool:
    """It can if the operators that it would reach instead have the same settings already."""
    if id not in edit.merged:
        return False
    heir = edit.merged[id]
    readers = [each for each in edit.added if heir in each.inputs]
    reached = graph.owners(heir) if heir in graph.tensors else readers
    if any(heir in each.outputs for each in edit.added):
        reached = [graph.operators[each] for each in edit.operators]
    # A new operator takes over the work of the last one that goes.
    known = (
        graph.operators.get(each.id) or graph.operators[edit.operators[-1]] for each in reached
    )
    own = selection.settings(graph.owners(id)[0])
    return all(selection.settings(each) == own for each in known)


def apply_edits(graph: Graph, edits: Sequence[Edit]) -> Rewritten:
    heirs = {old: new for edit in edits for old, new in {**edit.merged, **edit.renamed}.items()}
    redirects = {id: edit.merged[id] for edit in edits for id in edit.redirected}
    by_subgraph: dict[str, list[Edit]] = {}
    for edit in edits:
        by_subgraph.setdefault(edit.operators[0].partition("#")[0], []).append(edit)
    result = graph.with_subgraphs(
        _edited(each, by_subgraph[str(each.index)], redirects)
        if str(each.index) in by_subgraph
        else each
        for each in graph.subgraphs
    )
    became = {old: _last(heirs, old, result) for old in heirs if old not in result.tensors}
    return Rewritten(
        result,
        {old: (new,) for old, new in became.items() if new in result.tensors},
        {id: edit.reason for edit in edits for id in edit.noted if id in result.tensors},
        bounded_by={new: old for edit in edits for new, old in edit.bounded_by.items()},
    )


def _last(heirs: dict[TensorId, TensorId], id: TensorId, graph: Graph | None = None) -> TensorId:
    """Follows a chain of heirs to its end, or into `graph`, and shortens it for the next call."""
    passed = []
    while id in heirs and not (graph and id in graph.tensors):
        passed.append(id)
        id = heirs[id]
    heirs.update(dict.fromkeys(passed, id))
    return id


def _edited(
    subgraph: Subgraph, edits: Sequence[Edit], redirects: dict[TensorId, TensorId]
) -> Subgraph:
    removed = {id for edit in edits for id in edit.operators}
    added = [operator for edit in edits for operator in edit.added]
    in_place = {each.id: each for each in added if each.id in removed}
    waiting = {each.outputs[0]: each for each in added if each.id not in removed}
    operators: list[Operator] = []

    def run_writers(ids: Iterable[TensorId | None]) -> None:
        for id in ids:
            if id in waiting:
                run(waiting.pop(id))

    def run(operator: Operator) -> None:
        if not redirects.keys().isdisjoint(operator.inputs):
            inputs = (id and _last(redirects, id) for id in operator.inputs)
            operator = replace(operator, inputs=tuple(inputs))
        run_writers(operator.inputs)
        operators.append(operator)

    for old in subgraph.operators:
        if old.id not in removed:
            run(old)
            continue
        if old.id in in_place:
            run(in_place[old.id])
        run_writers(old.outputs)
    return subgraph.rewritten(operators, (each for edit in edits for each in edit.tensors))
