"""A plan in a few numbers."""

from collections import Counter
from dataclasses import asdict, dataclass
from typing import Any

from quantlens.graph import Graph, Operator, Tensor
from quantlens.ops import Role, spec_for
from quantlens.plan import Plan, Status
from quantlens.plan.decision import FLOAT_KERNEL, UNCHANGED


@dataclass(frozen=True)
class Summary:
    source_bytes: int
    estimated_bytes: int
    quantized: int  # Tensors, here and below.
    skipped: int
    layers: int  # Operators with weights.
    integer_layers: int  # Those whose weights and activations are integers.
    source_operators: int
    operators: int  # After the passes, without the inserted conversions.
    float_operators: int
    conversions: int  # QUANTIZE and DEQUANTIZE in the export.

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def summarize(plan: Plan, source: Graph, result: Graph) -> Summary:
    statuses = Counter(decision.status for decision in plan.tensors.values())
    layers = [
        operator for operator in plan.graph.operators.values() if is_layer(operator, plan.graph)
    ]
    source_bytes = source.source.size if source.source else _file_size(source)
    return Summary(
        source_bytes=source_bytes,
        # The difference cancels what the estimate gets wrong about both.
        estimated_bytes=source_bytes + _file_size(result) - _file_size(source),
        quantized=statuses[Status.QUANTIZED],
        skipped=statuses[Status.SKIPPED],
        layers=len(layers),
        integer_layers=sum(runs_on_integers(operator, plan) for operator in layers),
        source_operators=len(source.operators),
        operators=len(plan.operators),
        float_operators=sum(each.kernel == FLOAT_KERNEL for each in plan.operators.values()),
        conversions=sum(op.kind in ("QUANTIZE", "DEQUANTIZE") for op in result.operators.values()),
    )


def is_layer(operator: Operator, graph: Graph) -> bool:
    spec = spec_for(operator)
    return any(spec.role(operator, use.slot, graph) is Role.WEIGHTS for use in operator.uses())


def runs_on_integers(operator: Operator, plan: Plan) -> bool:
    decision = plan.operators[operator.id]
    return decision.is_integer or decision.kernel == UNCHANGED


def _file_size(graph: Graph) -> int:
    """Roughly: the constants, and what each table costs in a flatbuffer."""
    constants = {tensor.data for tensor in graph.tensors.values() if tensor.data}
    return (
        sum(constant.nbytes + 26 for constant in constants)
        + sum(map(_tensor_size, graph.tensors.values()))
        + sum(36 + 4 * len((*op.inputs, *op.outputs)) for op in graph.operators.values())
    )


def _tensor_size(tensor: Tensor) -> int:
    params = 28 + 12 * tensor.params.scale.size if tensor.params else 0
    return 34 + len(tensor.name) + 4 * len(tensor.shape) + params
