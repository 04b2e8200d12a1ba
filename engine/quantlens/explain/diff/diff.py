"""A list of changes, with its headline."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from quantlens._util import text
from quantlens.explain.diff.change import Change, Difference, OperatorChange, Rewrite
from quantlens.explain.row import Row
from quantlens.graph import TensorId
from quantlens.graph.encoding import BITS, stored_size
from quantlens.plan import Status
from quantlens.workspace import Snapshot

DIFF_FORMAT = 1
_BYTES_PER_SCALE = 12  # With its zero point.


@dataclass(frozen=True, eq=False)
class Diff:
    """Each direct change is followed by its knock-on changes."""

    before: Snapshot
    after: Snapshot
    changes: tuple[Change, ...]
    operators: tuple[OperatorChange, ...]
    model: tuple[Difference, ...] = ()  # In its inputs, outputs, signatures and metadata.

    def __len__(self) -> int:
        return len(self.changes)

    def __iter__(self) -> Iterator[Change]:
        return iter(self.changes)

    @cached_property
    def plain(self) -> tuple[Change, ...]:
        """The changes that belong to no rewrite."""
        return tuple(change for change in self.changes if not change.rewrite)

    def by_tensor(self) -> list[Change]:
        """The tensors' changes. An operator that changed by itself is listed at its outputs."""
        listed, changes = {change.id for change in self.changes}, list(self.changes)
        for each in self.operators:
            operator = self.after.graph.operators.get(each.id)
            if operator and each.differences and listed.isdisjoint(operator.inputs):
                cause = f"{each.name}, " + "; ".join(map(str, each.differences))
                for id in operator.outputs:
                    if id not in listed:
                        sides = Row(self.before, id), Row(self.after, id)
                        changes.append(Change(id, self.after.tensors[id].name, *sides, cause=cause))
        return changes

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
            subject = f"{edits} changed {tensors}" if edits else f"{tensors} changed"
            parts.append(f"{subject}: {told}")
        operators = sum(not each.rewrite for each in self.operators)
        # Between two plans, the operators only follow their tensors.
        if operators and not (self.plain and self.before.source is self.after.source):
            parts.append(f"{text.count(operators, 'operator')} changed")
        if self.model:
            properties = text.count(len(self.model), "property", "properties")
            parts.append(f"{properties} of the model changed")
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
            "changes": [
                *(each.to_json() for each in self.changes),
                *(each.to_json() for each in self.operators),
                *(
                    {"kind": "model", "id": each.name, **each._asdict(), "rewrite": None}
                    for each in self.model
                ),
            ],
        }


def stored_bytes(snapshot: Snapshot, id: TensorId) -> int:
    """The bytes that a tensor's scales take in the export, with its values if it is a constant."""
    if id not in snapshot.tensors or (decision := snapshot.decision(id)).status is Status.REMOVED:
        return 0
    tensor, (dtype, params) = snapshot.tensors[id], decision.encoding
    scales = params.scale.size * (2 if params.block_size else _BYTES_PER_SCALE) if params else 0
    if tensor.data and dtype != tensor.dtype and dtype in BITS:
        return scales + stored_size(dtype, tensor.size)
    return scales + (tensor.data.nbytes if tensor.data else 0)
