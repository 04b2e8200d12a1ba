"""The operators of an export that its target would refuse, or leave to the CPU."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from quantlens import text
from quantlens.formats.write import INLINE_LIMIT
from quantlens.graph import Graph, Operator, TensorId
from quantlens.ops.targets import TARGETS, Target
from quantlens.reasons import Reason
from quantlens.reasons.targets import ON_CPU, REFUSED

if TYPE_CHECKING:
    from quantlens.report.snapshot import Snapshot

_MOST_TOLD = 5


class Misfit(NamedTuple):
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


class Misfits(NamedTuple):
    all: Sequence[Misfit]
    by_tensor: Mapping[TensorId | None, Sequence[Misfit]]


_NONE = Misfits((), {})


def target_of(snapshot: "Snapshot") -> Target:
    return TARGETS[snapshot.recipe.settings.target]


def misfits(snapshot: "Snapshot") -> Misfits:
    target = target_of(snapshot)
    if not target.refusal and not target.npu:
        return _NONE
    return snapshot.plan.layout.memo(Misfits, lambda: _indexed(list(_find(snapshot))))


def _indexed(found: Sequence[Misfit]) -> Misfits:
    by_tensor: dict[TensorId | None, list[Misfit]] = {}
    for misfit in found:
        by_tensor.setdefault(misfit.tensor, []).append(misfit)
    return Misfits(found, by_tensor)


def _find(snapshot: "Snapshot") -> Iterator[Misfit]:
    target, result = target_of(snapshot), snapshot.result
    for operator in result.operators.values():
        refusal = target.refusal and target.refusal(operator, result)
        if objection := refusal or (target.npu and target.npu.on_cpu(operator, result)):
            tensor, label = _planned_tensor(operator, snapshot.graph), operator.label
            if tensor and operator.id not in snapshot.graph.operators:
                label = f"the {operator.kind} of {snapshot.name_of(tensor)}"
                label = label if refusal else "T" + label[1:]
            cause = REFUSED if refusal else ON_CPU
            yield Misfit(operator, tensor, cause(operator=label, **objection._asdict()))


def _planned_tensor(operator: Operator, planned: Graph) -> TensorId | None:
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


def target_warnings(snapshot: "Snapshot") -> Iterator[str]:
    target = target_of(snapshot)
    yield from filter(None, [file_refusal(snapshot)])
    yield from target.warnings(target, snapshot.recipe, snapshot.graph)
    found = misfits(snapshot).all
    refused = [each for each in found if each.is_refused]
    yield from (each.message for each in refused[:_MOST_TOLD])
    if others := refused[_MOST_TOLD:]:
        yield f"Also refused: {_by_kind(others)}."
    if on_cpu := [each for each in found if not each.is_refused]:
        yield f"Left to the CPU: {_by_kind(on_cpu)}. Each one's flag says why."


def _by_kind(found: Sequence[Misfit]) -> str:
    kinds = Counter(each.operator.display_kind for each in found)
    return text.listing(f"{count:,} × {kind}" for kind, count in kinds.most_common())
