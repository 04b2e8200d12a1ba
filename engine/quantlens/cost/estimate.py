"""A model's running time, estimated without running it."""

from collections.abc import Callable, Set
from functools import partial

from quantlens.cost.delegation import delegation
from quantlens.cost.operations import cost_with_callees, total_cost
from quantlens.graph import Graph, Operator, OperatorId
from quantlens.ops import HYBRID, spec_for
from quantlens.targets import TARGETS, Target, speed, xnnpack
from quantlens.targets.target import operand

_NPU_GAIN = 100


def estimated_time(graph: Graph, target_name: str) -> float:
    """Of one call of each signature. It is the same on every machine, and only ratios count."""
    cost, overhead = _timing(graph, TARGETS[target_name])
    return overhead + sum(total_cost(graph, entry.index, cost) for entry in graph.entries)


def operator_times(graph: Graph, target_name: str) -> dict[OperatorId, float]:
    """The parts of `estimated_time`. A loop or a branch has the time of the subgraphs it calls."""
    cost, _ = _timing(graph, TARGETS[target_name])
    whole = cost_with_callees(graph, cost)
    return {each.id: whole(each) for entry in graph.entries for each in entry.operators}


def _timing(graph: Graph, target: Target) -> tuple[Callable[[Operator], float], float]:
    """The time of an operator, and the time that belongs to none."""
    if target.is_device:
        return partial(_on_device, graph, target), 0.0
    shared = delegation(graph)
    cost = partial(operator_time, graph, shared.declined.keys())
    return cost, shared.partitions * speed.PARTITION


def operator_time(graph: Graph, declined: Set[OperatorId], operator: Operator) -> float:
    """On LiteRT, where XNNPACK runs all but `declined`."""
    if operator.id not in declined and xnnpack.unpacks_once(operator, graph):
        return 0.0
    if operator.kind in ("QUANTIZE", "DEQUANTIZE"):
        source, result = operand(operator, 0, graph), graph.tensors[operator.outputs[0]]
        return speed.conversion_time(result.size, source.dtype, result.dtype)
    return speed.time_on_litert(
        operator, graph, kernel_of(operator, graph), operator.id in declined
    )


def _on_device(graph: Graph, target: Target, operator: Operator) -> float:
    time = speed.time_on_device(operator, graph, kernel_of(operator, graph))
    return time / _NPU_GAIN if target.npu and not target.npu.on_cpu(operator, graph) else time


def kernel_of(operator: Operator, graph: Graph) -> str:
    """The type of its activations, or HYBRID."""
    spec = spec_for(operator)
    slots = spec.activation_slots(operator)
    dtype = operand(operator, slots[0], graph).dtype if slots else "float32"
    weights = (operand(operator, slot, graph) for slot in spec.weight_slots(operator, graph))
    return HYBRID if dtype == "float32" and any(each.is_quantized for each in weights) else dtype
