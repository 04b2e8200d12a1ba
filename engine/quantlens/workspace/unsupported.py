"""The operators of an export that its target would refuse, or leave to the CPU."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from quantlens.formats.write import INLINE_LIMIT
from quantlens.graph import Graph, Operator, TensorId
from quantlens.reasons import Reason
from quantlens.reasons.targets import ON_CPU, REFUSED
from quantlens.targets import TARGETS, Target

if TYPE_CHECKING:
    from quantlens.workspace.snapshot import Snapshot


class UnsupportedOperator(NamedTuple):
    operator: Operator  # Of the export.
    tensor: TensorId | None  # The tensor of the plan whose row carries the flag.
    reason: Reason

    @property
    def is_refused(self) -> bool:
        return self.reason.cause is REFUSED

    @property
    def message(self) -> str:
        return self.reason.message(str)

    def to_json(self) -> dict[str, Any]:
        return {
            "operator": self.reason.facts["operator"],
            "kind": self.operator.display_kind,
            "tensor": self.tensor,
            "code": self.reason.cause.code,
            "message": self.message,
        }


class Unsupported(NamedTuple):
    all: Sequence[UnsupportedOperator]
    by_tensor: Mapping[TensorId | None, Sequence[UnsupportedOperator]]


_NONE = Unsupported((), {})


def target_of(snapshot: "Snapshot") -> Target:
    return TARGETS[snapshot.recipe.settings.target]


def unsupported(snapshot: "Snapshot") -> Unsupported:
    target = target_of(snapshot)
    if not target.refusal and not target.npu:
        return _NONE
    return snapshot.plan.layout.memo(Unsupported, lambda: _indexed(list(_find(snapshot))))


def _indexed(found: Sequence[UnsupportedOperator]) -> Unsupported:
    by_tensor: dict[TensorId | None, list[UnsupportedOperator]] = {}
    for found_operator in found:
        by_tensor.setdefault(found_operator.tensor, []).append(found_operator)
    return Unsupported(found, by_tensor)


def _find(snapshot: "Snapshot") -> Iterator[UnsupportedOperator]:
    target, result = target_of(snapshot), snapshot.result
    for operator in result.operators.values():
        refusal = target.refusal and target.refusal(operator, result)
        if objection := refusal or (target.npu and target.npu.on_cpu(operator, result)):
            tensor, label = planned_tensor(operator, snapshot.graph), operator.label
            if tensor and operator.id not in snapshot.graph.operators:
                label = f"the {operator.kind} of {snapshot.name_of(tensor)}"
                label = label if refusal else "T" + label[1:]
            cause = REFUSED if refusal else ON_CPU
            yield UnsupportedOperator(
                operator, tensor, cause(operator=label, **objection._asdict())
            )


def planned_tensor(operator: Operator, planned: Graph) -> TensorId | None:
    """An inserted conversion's result has the id of what it converts, and then a suffix."""
    id = next(filter(None, (*operator.outputs, *reversed(operator.inputs))), "")
    while id and id not in planned.tensors:
        id = id.rpartition("/")[0]
    return id or None


def file_refusal(snapshot: "Snapshot") -> str | None:
    """Why the target cannot read the export at all."""
    if not (firmware := target_of(snapshot).firmware):
        return None
    is_large = snapshot.summary.estimated_bytes > INLINE_LIMIT
    return firmware.file_refusal(snapshot.source.format, is_large)
