"""What changed between two plans for one model, and which change caused which."""

from collections import defaultdict
from dataclasses import replace

from quantlens.explain.diff.blame import cause_of
from quantlens.explain.diff.change import Change, Difference
from quantlens.explain.diff.diff import Diff, stored_bytes
from quantlens.explain.diff.differences import differences, digest, operator_properties
from quantlens.explain.diff.operator_changes import Twin, operator_changes, twins_of
from quantlens.explain.row import Row
from quantlens.graph import Operator, OperatorId, TensorId
from quantlens.plan import Status, touched
from quantlens.reasons.ranges import BY_HAND
from quantlens.workspace import Snapshot


def diff_plans(before: Snapshot, after: Snapshot) -> Diff:
    ids, operators = _where_they_may_differ(before, after)
    changed = dict.fromkeys(id for id in ids if _differs(id, before, after))
    causes = {id: _cause(id, changed, after, before) for id in changed}
    followers = defaultdict(list)
    for id in changed:
        followers[_root(id, causes)].append(id)
    same_graph = before.graph is after.graph
    passes = {} if same_graph else _passes_by_operator(before) | _passes_by_operator(after)
    rewrites = {id: _pass_behind(id, before, after, passes) for id in changed}

    def change(id: TensorId, root: TensorId) -> Change:
        old, new = (Row(side, id) if id in side.tensors else None for side in (before, after))
        # Rewrites are shown apart, so nothing outside one is listed under a change inside it.
        follows = id != root and rewrites[id] == rewrites[root]
        return Change(
            id,
            (before if old else after).tensors[id].name,
            old,
            new,
            follows=root if follows else None,
            cause=cause_of(id, before, after, follows=id != root),
            bytes=stored_bytes(after, id) - stored_bytes(before, id),
            rewrite=rewrites[id],
        )

    changes = tuple(
        change(id, root)
        for root, group in followers.items()
        for id in (root, *(each for each in group if each != root))
    )

    def compare(old_id: OperatorId, new_id: OperatorId) -> tuple[Difference, ...]:
        sides = (before, old_id), (after, new_id)
        forms = [(side.graph.operators[id], side.plan.operators[id].options) for side, id in sides]
        if forms[0] == forms[1]:  # After a change of mode, that is most operators.
            versions = ({"version": str(side.plan.operators[id].version)} for side, id in sides)
            return differences(*versions)
        old, new = _as_planned(before, old_id), _as_planned(after, new_id)
        if old.version == new.version and old.options is new.options:
            return ()
        return differences(
            operator_properties(old, before.graph), operator_properties(new, after.graph)
        )

    changed_operators = tuple(operator_changes(before, after, operators, passes, compare))
    return Diff(before, after, changes, changed_operators)


def _as_planned(snapshot: Snapshot, id: OperatorId) -> Operator:
    operator, decision = snapshot.graph.operators[id], snapshot.plan.operators[id]
    if decision.version != operator.version:
        operator = replace(operator, version=decision.version)
    return operator.with_options(decision.options) if decision.options else operator


def _differs(id: TensorId, before: Snapshot, after: Snapshot) -> bool:
    if _outcome(before, id) != _outcome(after, id):
        return True
    # A pass may give a tensor another shape, or a constant other values, under the same id.
    old, new = before.tensors[id], after.tensors[id]
    if old.free_shape != new.free_shape:
        return True
    return old.data is not new.data and digest(old.data) != digest(new.data)


def _where_they_may_differ(before: Snapshot, after: Snapshot) -> tuple[list[TensorId], list[Twin]]:
    if (reached := touched(before.plan, after.plan)) is None:
        kept = {id: id for id in before.graph.operators if id in after.graph.operators}
        ids = list(dict.fromkeys((*after.reported, *before.reported)))
        return ids, twins_of(before, after, kept)
    # In the order of the reports: the source's tensors, then those that passes made.
    ids = sorted(
        after.plan.in_order(reached.tensors), key=lambda id: id not in after.source.tensors
    )
    ids = list(dict.fromkeys((*filter(after.has_row, ids), *filter(before.has_row, ids))))
    return ids, [(id, id) for id in after.plan.in_order(reached.operators)]


def _outcome(snapshot: Snapshot, id: TensorId) -> object:
    if id not in snapshot.tensors:
        return None
    decision, plan = snapshot.decision(id), snapshot.plan
    # A reader's own copy counts where it has parameters of its own, as a shared bias's does.
    copies = {read for use in plan.graph.uses(id) if (read := plan.as_read(use)).params}
    # What is left alone by design is the same whether or not the model was planned.
    status = decision.status if decision.status in (Status.SKIPPED, Status.REMOVED) else None
    fitted = {decision.fitted, *map(plan.fitted, plan.graph.uses(id))} - {None}
    return status, decision.encoding, copies - {decision.encoding}, fitted


def _cause(id: TensorId, changed: dict[TensorId, None], *sides: Snapshot) -> TensorId | None:
    reasons = [side.decision(id).reasons[0] for side in sides if id in side.tensors]
    if any(reason.cause is BY_HAND for reason in reasons):
        return None
    named = (each for reason in reasons for each in reason.caused_by)
    return next((each for each in named if each in changed and each != id), None)


def _root(id: TensorId, causes: dict[TensorId, TensorId | None]) -> TensorId:
    chain = [id]
    while cause := causes[chain[-1]]:
        if cause in chain:
            return min(chain[chain.index(cause) :])
        chain.append(cause)
    return chain[-1]


def _passes_by_operator(snapshot: Snapshot) -> dict[OperatorId, str]:
    return {
        id: outcome.setting
        for outcome in snapshot.prepared.outcomes
        for id in (*outcome.operators_removed, *outcome.operators_added)
    }


def _pass_behind(
    id: TensorId, before: Snapshot, after: Snapshot, passes: dict[OperatorId, str]
) -> str | None:
    if (id in before.graph.tensors) == (id in after.graph.tensors):
        return None
    having, lacking = (before, after) if id in before.graph.tensors else (after, before)
    if removed := lacking.prepared.removed.get(id):
        return removed.cause.setting
    around = having.graph.around(id)
    if setting := next((passes[each.id] for each in around if each.id in passes), None):
        return setting
    sources = (old for old, new in having.prepared.became.items() if id in new)
    removals = filter(None, map(having.prepared.removed.get, sources))
    return next((reason.cause.setting for reason in removals), None)
