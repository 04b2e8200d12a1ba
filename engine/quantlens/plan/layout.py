"""Telling, without applying them, that two plans give the same tensors and operators."""

from collections.abc import Hashable, Set

from quantlens.graph import Constant, TensorId
from quantlens.plan.decision import Plan, Touched

_CONVERSIONS = ("QUANTIZE", "DEQUANTIZE")


def same_layout(before: Plan, after: Plan, touched: Touched, shared: Set[Constant]) -> bool:
    """True only if their results differ in nothing but values. It may miss some such pairs.

    `shared` has the constants that several tensors hold.
    """
    return (
        before.dropped == after.dropped
        and all(_layout(before, id, shared) == _layout(after, id, shared) for id in touched.tensors)
        and all(_gains_bias(before, id) == _gains_bias(after, id) for id in touched.operators)
    )


def _gains_bias(plan: Plan, operator: str) -> bool:
    return plan.operators[operator].added_bias is not None


def _layout(plan: Plan, id: TensorId, shared: Set[Constant]) -> Hashable:
    """Which of a tensor's forms are equal, which decides the copies that it needs."""
    graph, uses = plan.graph, plan.graph.uses(id)
    forms = [(plan.as_written(id), None), *((plan.as_read(use), plan.fitted(use)) for use in uses)]
    # In these cases it also matters whether they equal the forms of another tensor.
    if (
        any(operator.kind in _CONVERSIONS for operator in graph.around(id))
        or {"uint8", "int16"} <= {encoding.dtype for encoding, _ in forms}
        or (graph.tensors[id].data in shared and not all(fitted for _, fitted in forms[1:]))
    ):
        return plan.tensors[id].status, *forms
    numbers = {form: number for number, form in enumerate(dict.fromkeys(forms))}
    sizes = ((dtype, params and params.scale.size) for (dtype, params), _ in numbers)
    return plan.tensors[id].status, *sizes, *map(numbers.get, forms)
