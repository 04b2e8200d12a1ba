"""Where an export's time and memory go, operator by operator."""

from collections.abc import Mapping
from typing import NamedTuple

from quantlens._util import text
from quantlens._util.progress import Progress
from quantlens.cost import Arena, ModelCost, arena, estimated_time
from quantlens.cost.estimate import kernel_of, operator_times
from quantlens.graph import Graph, Operator, OperatorId, TensorId
from quantlens.targets import TARGETS
from quantlens.workspace import Snapshot
from quantlens.workspace.device import exported_device
from quantlens.workspace.unsupported import planned_tensor, unsupported


class OperatorCost(NamedTuple):
    operator: Operator  # Of the export.
    subject: OperatorId | TensorId | None  # In the plan: itself, or the tensor that it converts.
    kernel: str
    share: float | None  # Of the estimated time. None inside a loop or a branch, which has it.
    cut: str  # Why the delegate or the device does not take it, if it does not.
    live_bytes: int | None  # In TFLite Micro's arena while it runs.


class Breakdown(NamedTuple):
    operators: Mapping[OperatorId, OperatorCost]  # In running order.
    time: float  # Estimated, as a share of the source's.
    delegation: str  # A sentence on which kernels run the operators.
    arena: Arena | None
    source_arena: Arena | None


def breakdown(snapshot: Snapshot, progress: Progress) -> Breakdown:
    result, target = snapshot.applied(progress), snapshot.recipe.settings.target
    times = operator_times(result, target)
    progress.raise_if_cancelled()
    cuts, delegation = _cuts(snapshot, result)
    progress.raise_if_cancelled()
    device = exported_device(snapshot)
    memory, whole = device.arena if device else None, sum(times.values()) or 1
    operators = {}
    for id, operator in result.operators.items():
        progress.raise_if_cancelled()
        operators[id] = OperatorCost(
            operator,
            id if id in snapshot.graph.operators else planned_tensor(operator, snapshot.graph),
            kernel_of(operator, result),
            times[id] / whole if id in times else None,
            cuts.get(id, ""),
            memory.live_bytes.get(id) if memory else None,
        )
    time = estimated_time(result, target) / (estimated_time(snapshot.source, target) or 1)
    return Breakdown(operators, time, delegation, memory, memory and arena(snapshot.source, target))


def _cuts(snapshot: Snapshot, result: Graph) -> tuple[dict[OperatorId, str], str]:
    name, count = snapshot.recipe.settings.target, len(result.operators)
    if TARGETS[name].is_device:
        cuts = {each.operator.id: each.message for each in unsupported(snapshot).all}
        runner, pieces = "The NPU" if TARGETS[name].npu else "The device", ""
    else:
        cost = ModelCost(result, name)
        cuts = {each.operator.id: f"{each.message} {each.remedy}".strip() for each in cost.cuts}
        runner, pieces = "XNNPACK", f", in {text.count(cost.partitions, 'partition')}"
    taken = f"{count - len(cuts):,} of" if cuts else "all"
    return cuts, f"{runner} runs {taken} {text.count(count, 'operator')}{pieces}."
