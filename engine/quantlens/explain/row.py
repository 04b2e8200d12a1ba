"""One tensor's row of the report."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any, Self

from quantlens.blocks import find_blocks
from quantlens.graph import TensorId
from quantlens.plan import Decision, Status
from quantlens.reasons import Reason
from quantlens.workspace import Snapshot


@dataclass(frozen=True)
class Explanation:
    """A reason, in words."""

    code: str  # Stable; the wording is not.
    message: str
    caused_by: list[str]  # Names of tensors.
    remedy: str | None  # What would change it.

    @classmethod
    def _of(cls, reason: Reason, name_of: Callable[[TensorId], str]) -> Self:
        causes = [name_of(id) for id in reason.caused_by]
        remedy = reason.remedy(name_of) or None
        return cls(reason.cause.code, reason.message(name_of), causes, remedy)


class Row:
    """What happens to one tensor, and why. The attributes are the keys of the report's JSON."""

    def __init__(self, snapshot: Snapshot, id: TensorId) -> None:
        self._snapshot = snapshot
        self._decision = snapshot.decision(id)
        self.id = id
        self.name = snapshot.source.tensors.get(id, snapshot.tensors[id]).name
        self.status = self._decision.status.value
        self.encoding = self._decision.encoding
        self.type = self.encoding.dtype

    def __repr__(self) -> str:
        return f"<Row {self.name!r}: {self.status}, {self.type}, {self.reason.code}>"

    @property
    def shape(self) -> list[int]:
        return list(self._snapshot.tensors[self.id].free_shape)

    @property
    def scale(self) -> list[float] | None:
        scale: list[float] | None = self._decision.encoding.to_json()["scale"]
        return scale

    @property
    def zero_point(self) -> list[int] | None:
        zero_point: list[int] | None = self._decision.encoding.to_json()["zero_point"]
        return zero_point

    @property
    def range(self) -> list[float] | None:
        """What the scale was made to cover."""
        return None if self._decision.range is None else list(self._decision.range)

    @property
    def reason(self) -> Explanation:
        return Explanation._of(self._snapshot.reasons(self.id)[0], self._snapshot.name_of)

    @property
    def notes(self) -> list[Explanation]:
        """Further obstacles, and adjustments."""
        name_of = self._snapshot.name_of
        return [Explanation._of(each, name_of) for each in self._snapshot.reasons(self.id)[1:]]

    @property
    def became(self) -> list[str]:
        """The names of the tensors that a pass put in its place."""
        heirs = self._snapshot.prepared.became.get(self.id, ())
        return [self._snapshot.name_of(id) for id in heirs]

    @property
    def block(self) -> str | None:
        """The name of the smallest block that writes it or, for a constant, that reads it."""
        graph = self._snapshot.graph
        blocks = find_blocks(graph).innermost
        is_input = self.id not in graph.writers and not self._snapshot.tensors[self.id].data
        owners = () if is_input else graph.owners(self.id)
        found = {blocks.get(each.id) for each in owners}
        block = found.pop() if len(found) == 1 else None
        return block.name if block else None

    @property
    def uses(self) -> list[dict[str, Any]]:
        """How each operator reads it, where any of them needs other parameters than the row's."""
        plan = self._snapshot.plan
        uses = [use for use in plan.graph.uses(self.id) if use.reader in plan.operators]
        unchanged = self._decision.status is Status.REMOVED
        if unchanged or all(plan.as_read(use) == self._decision.encoding for use in uses):
            return []
        return [
            {
                "operator": plan.graph.operators[use.reader].label,
                "slot": use.slot,
                **plan.as_read(use).to_json(),
                "reason": self._use_reason(plan.reads.get(use)),
            }
            for use in uses
        ]

    def _use_reason(self, decision: Decision | None) -> dict[str, Any] | None:
        return decision and asdict(Explanation._of(decision.reasons[0], self._snapshot.name_of))

    def to_json(self) -> dict[str, Any]:
        optional = {"uses": self.uses, "became": self.became, "block": self.block}
        return {
            "id": self.id,
            "name": self.name,
            "status": self.status,
            **self._decision.encoding.to_json(),
            "shape": self.shape,
            "range": self.range,
            "reason": asdict(self.reason),
            "notes": [asdict(note) for note in self.notes],
            **{key: value for key, value in optional.items() if value},
        }
