"""A plan in a few numbers."""

from collections import Counter
from dataclasses import asdict, dataclass
from typing import Any

from quantlens.formats.size import file_size
from quantlens.graph import Graph, Operator
from quantlens.ops import Role, spec_for
from quantlens.plan import Plan, Status
from quantlens.plan.decision import FLOAT_KERNEL, UNCHANGED


@dataclass(frozen=True)
class Summary:
    source_bytes: int
    estimated_bytes: int  # Exactly what an export of this plan writes.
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
    return Summary(
        source_bytes=source.source.size if source.source else file_size(source),
        estimated_bytes=file_size(result),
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


_LAYER_TYPES = ("4-bit", "8-bit", "16-bit", "4-bit with 16-bit activations", "hybrid", "float")


def layer_types(plan: Plan) -> dict[str, int]:
    """How many layers there are of each type."""
    layers = (each for each in plan.graph.operators.values() if is_layer(each, plan.graph))
    counts = Counter(_layer_type(layer, plan) for layer in layers)
    return {name: counts[name] for name in _LAYER_TYPES if name in counts}


def _layer_type(layer: Operator, plan: Plan) -> str:
    kernel = plan.operators[layer.id].kernel
    reads = [plan.as_read(use) for use in layer.uses()]
    if kernel == FLOAT_KERNEL:
        return "hybrid" if any(each.params for each in reads) else "float"
    if kernel != UNCHANGED and not plan.operators[layer.id].is_integer:
        return "hybrid"
    dtypes = {each.dtype for each in reads}
    if "int4" in dtypes:
        return "4-bit with 16-bit activations" if kernel == "int16" else "4-bit"
    return "16-bit" if kernel == "int16" else "8-bit"
