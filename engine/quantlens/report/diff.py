"""What changed between two plans, or between two models."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, overload

from quantlens import text
from quantlens.graph import FLOAT, Graph, Operator, OperatorId, Tensor, TensorId
from quantlens.graph.encoding import BITS, stored_size
from quantlens.plan import Status, touched
from quantlens.reasons.ranges import BY_HAND
from quantlens.report.blame import cause_of
from quantlens.report.change import Change, OperatorChange, Rewrite
from quantlens.report.pairing import Pairing
from quantlens.report.snapshot import Snapshot, as_it_is

DIFF_FORMAT = 1
_BYTES_A_SCALE = 12  # With its zero point.

_Twin = tuple[OperatorId | None, OperatorId | None]  # An operator before and after.


@dataclass(frozen=True, eq=False)
class Diff(Sequence[Change]):
    """Each direct change is followed by its knock-on changes."""

    before: Snapshot
    after: Snapshot
    changes: tuple[Change, ...]
    operators: tuple[OperatorChange, ...]

    def __len__(self) -> int:
        return len(self.changes)

    @overload
    def __getitem__(self, index: int) -> Change: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Change]: ...
    def __getitem__(self, index: int | slice) -> Change | Sequence[Change]:
        return self.changes[index]

    @cached_property
    def plain(self) -> tuple[Change, ...]:
        """The changes that belong to no rewrite."""
        return tuple(change for change in self.changes if not change.rewrite)

    @cached_property
    def rewrites(self) -> tuple[Rewrite, ...]:
        keys = [each.rewrite for each in self.operators] + [each.rewrite for each in self.changes]
        return tuple(
            Rewrite(
                key,
                sum(each.rewrite == key and each.after is None for each in self.operators),
                sum(each.rewrite == key and each.before is None for each in self.operators),
                tuple(change for change in self.changes if change.rewrite == key),
            )
            for key in dict.fromkeys(keys)
            if key
        )

    @cached_property
    def headline(self) -> str:
        """Such as "2 settings changed 12 tensors: 11 newly skipped, 1 rescaled"."""
        parts = [f"{each.title}: {each.summary}" for each in self.rewrites]
        if self.plain:
            counts = Counter(change.outcome for change in self.plain).most_common()
            told = ", ".join(f"{count:,} {outcome}" for outcome, count in counts)
            tensors, edits = text.count(len(self.plain), "tensor"), self._edits()
            parts.append(
                f"{edits} changed {tensors}: {told}" if edits else f"{tensors} changed: {told}"
            )
        elif operators := sum(not each.rewrite for each in self.operators):
            parts.append(f"{text.count(operators, 'operator')} changed")
        return "; ".join(parts) or "No changes"

    def _edits(self) -> str:
        if not self.before.prepared.outcomes:
            return ""  # A model as it is has no recipe to speak of.
        old, new = self.before.recipe, self.after.recipe
        rules = max(len({*old.rules} - {*new.rules}), len({*new.rules} - {*old.rules}))
        counts = {"setting": len(new.settings.differences(old.settings)), "rule": rules}
        return text.listing(text.count(count, noun) for noun, count in counts.items() if count)

    def to_json(self) -> dict[str, Any]:
        return {
            "format": DIFF_FORMAT,
            "headline": self.headline,
            "rewrites": [each.to_json() for each in self.rewrites],
            "changes": [each.to_json() for each in self.changes]
            + [each.to_json() for each in self.operators],
        }


def diff(before: Snapshot, after: Snapshot) -> Diff:
    """Two plans for one model."""
    ids, operators = _where_they_may_differ(before, after)
    changed = dict.fromkeys(id for id in ids if _outcome(before, id) != _outcome(after, id))
    causes = {id: _cause(id, changed, after, before) for id in changed}
    followers = defaultdict(list)
    for id in changed:
        followers[_root(id, causes)].append(id)
    same_graph = before.graph is after.graph
    passes = {} if same_graph else _passes_by_operator(before) | _passes_by_operator(after)
    rewrites = {id: _pass_behind(id, before, after, passes) for id in changed}

    def change(id: TensorId, root: TensorId) -> Change:
        old, new = (side.row(id) if id in side.tensors else None for side in (before, after))
        # Rewrites are shown apart, so nothing outside one is listed under a change inside it.
        follows = id != root and rewrites[id] == rewrites[root]
        return Change(
            id,
            (before if old else after).tensors[id].name,
            old,
            new,
            follows=root if follows else None,
            cause=cause_of(id, before, after, follows=id != root),
            bytes=_stored_bytes(after, id) - _stored_bytes(before, id),
            rewrite=rewrites[id],
        )

    changes = tuple(
        change(id, root)
        for root, group in followers.items()
        for id in (root, *(each for each in group if each != root))
    )
    return Diff(before, after, changes, tuple(_operator_changes(before, after, operators, passes)))


def _where_they_may_differ(before: Snapshot, after: Snapshot) -> tuple[list[TensorId], list[_Twin]]:
    if (reached := touched(before.plan, after.plan)) is None:
        twins = {id: id for id in before.graph.operators if id in after.graph.operators}
        return list(dict.fromkeys((*after.reported, *before.reported))), _twins(
            before, after, twins
        )
    # The source's tensors come first, as in the report.
    ids = sorted(
        after.plan.in_order(reached.tensors), key=lambda id: id not in after.source.tensors
    )
    operators = after.plan.in_order(reached.operators)
    return list(filter(after.has_row, ids)), [(id, id) for id in operators]


def _twins(
    before: Snapshot, after: Snapshot, paired: Mapping[OperatorId, OperatorId]
) -> list[_Twin]:
    earlier = {twin: id for id, twin in paired.items()}
    gone = ((id, None) for id in before.graph.operators if id not in paired)
    return [*((earlier.get(id), id) for id in after.graph.operators), *gone]


def diff_models(first: Graph, second: Graph) -> Diff:
    """Two models as they are. A change has its id in the second, unless only the first has it."""
    before, after, pairing = as_it_is(first), as_it_is(second), Pairing(first, second)
    earlier = {twin: id for id, twin in pairing.tensors.items()}
    pairs: list[tuple[TensorId | None, TensorId | None]] = [
        *((earlier.get(id), id) for id in second.tensors),
        *((id, None) for id in first.tensors if id not in pairing.tensors),
    ]
    changes = []
    for old_id, new_id in pairs:
        old, new = before.row(old_id) if old_id else None, after.row(new_id) if new_id else None
        cause = ""
        if old and new and (old.encoding, old.shape) == (new.encoding, new.shape):
            if _digest(first.tensors[old.id]) == _digest(second.tensors[new.id]):
                continue
            cause = "Other values"
        bytes = _stored_bytes(after, new_id or "") - _stored_bytes(before, old_id or "")
        name = first.tensors[old_id].name if old_id else second.tensors[str(new_id)].name
        changes.append(Change(str(new_id or old_id), name, old, new, cause=cause, bytes=bytes))
    operators = _operator_changes(before, after, _twins(before, after, pairing.operators), {})
    return Diff(before, after, tuple(changes), tuple(operators))


def _digest(tensor: Tensor) -> bytes:
    digest = hashlib.sha256()
    for chunk in tensor.data.chunks() if tensor.data else ():
        digest.update(chunk.data)
    return digest.digest()


def _operator_changes(
    before: Snapshot, after: Snapshot, twins: Iterable[_Twin], passes: dict[OperatorId, str]
) -> Iterator[OperatorChange]:
    for old_id, new_id in twins:
        old = _types(before, before.graph.operators[old_id]) if old_id else None
        new = _types(after, after.graph.operators[new_id]) if new_id else None
        if old != new or not new_id:
            id, side = (new_id, after) if new_id else (str(old_id), before)
            rewrite = None if old and new_id else passes.get(id)
            yield OperatorChange(id, side.graph.operators[id].label, old, new, rewrite)


def _types(snapshot: Snapshot, operator: Operator) -> str | None:
    """Such as "float32, int8 → float32". Indices and biases are left out."""
    plan = snapshot.plan
    if operator.id in plan.dropped:
        return None
    restored = {use for use in operator.uses() if use in plan.reads and plan.reads[use].restored}
    reads = [FLOAT if use in restored else plan.as_read(use) for use in operator.uses()]
    real = [each.dtype for each in reads if each.dtype not in ("int32", "int64")]
    writes = (plan.as_written(id).dtype for id in operator.outputs)
    return f"{', '.join(dict.fromkeys(real))} → {', '.join(dict.fromkeys(writes))}".strip()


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
    graph = having.graph
    around = filter(None, (graph.writers.get(id), graph.inner_owners.get(id), *graph.readers(id)))
    if setting := next((passes[each.id] for each in around if each.id in passes), None):
        return setting
    sources = (old for old, new in having.prepared.became.items() if id in new)
    removals = filter(None, map(having.prepared.removed.get, sources))
    return next((reason.cause.setting for reason in removals), None)


def _stored_bytes(snapshot: Snapshot, id: TensorId) -> int:
    """Of its values, if it is a constant, and of its scales."""
    if id not in snapshot.tensors or (decision := snapshot.decision(id)).status is Status.REMOVED:
        return 0
    tensor, (dtype, params) = snapshot.tensors[id], decision.encoding
    scales = params.scale.size * (2 if params.block_size else _BYTES_A_SCALE) if params else 0
    if tensor.data and dtype != tensor.dtype and dtype in BITS:
        return scales + stored_size(dtype, tensor.size)
    return scales + (tensor.data.nbytes if tensor.data else 0)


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
