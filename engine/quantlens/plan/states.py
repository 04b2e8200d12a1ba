"""The operators around a recurrent operator's state.

A state is changed in place, so a converted copy of it would be stale or lost. Whatever writes or
reads one must therefore run in the state's own type.
"""

from quantlens.graph import Graph, Operator, TensorId
from quantlens.graph.memo import per_graph
from quantlens.ops import spec_for
from quantlens.ops.spec import present
from quantlens.plan.decision import FLOAT_KERNEL
from quantlens.plan.draft import Draft
from quantlens.reasons.operators import CARRIED_IN_FLOAT


def state_types(operator: Operator, dtype: str) -> dict[TensorId, str]:
    spec = spec_for(operator)
    types = spec.kernels[dtype].slot_types
    return {str(operator.inputs[s]): types.get(s, dtype) for s in present(operator, spec.states)}


def _helpers(graph: Graph, state: TensorId) -> list[Operator]:
    return [operator for operator in graph.around(state) if not spec_for(operator).states]


def _has_kernel(draft: Draft, operator: Operator, dtype: str) -> bool:
    kernel = draft.find_kernel(operator, dtype)
    return kernel is not None and not kernel.obstacle


def state_fault(draft: Draft, operator: Operator, dtype: str) -> str | None:
    """Why this operator's states cannot be integers, if they cannot."""
    graph = draft.graph
    for state, state_type in state_types(operator, dtype).items():
        if any(state in (*each.inputs, *each.outputs) for each in graph.subgraphs):
            return "its state is a float input or output, which the kernel changes in place"
        for helper in _helpers(graph, state):
            if not spec_for(helper).same_scale or not _has_kernel(draft, helper, state_type):
                return f"{helper.label} uses its state, and cannot take it as {state_type}"
    return None


@per_graph
def _float_states(graph: Graph) -> list[TensorId]:
    return [id for id, tensor in graph.tensors.items() if tensor.is_variable and tensor.is_float]


def follow_states(draft: Draft) -> None:
    graph = draft.graph
    if not (states := _float_states(graph)):
        return
    types: dict[TensorId, str] = {}
    for operator, dtype in draft.integer_operators():
        if spec_for(operator).states:
            types |= state_types(operator, dtype)
    for state in states:
        for helper in _helpers(graph, state):
            if state in types:
                draft.amend(helper, kernel=types[state], reasons=())
                _spread(draft, helper, types[state])
            elif draft.operators[helper.id].is_integer:
                reason = CARRIED_IN_FLOAT(
                    operator=helper.label, why="it is a float operator's state"
                )
                draft.amend(helper, kernel=FLOAT_KERNEL, reasons=(reason,))


def _spread(draft: Draft, helper: Operator, dtype: str) -> None:
    """Reshaping a 16-bit state in 8 bits, on its way in or out, would throw half of it away."""
    graph, pending = draft.graph, [helper]
    while pending:
        operator = pending.pop()
        spec = spec_for(operator)
        sources = [str(operator.inputs[slot]) for slot in spec.activation_slots(operator)]
        feeders = [graph.writers.get(id) for id in sources if len(graph.uses(id)) == 1]
        for other in filter(
            None, [*feeders, *(r for id in operator.outputs for r in graph.readers(id))]
        ):
            row, decision = spec_for(other), draft.operators[other.id]
            moves_one = row.same_scale and len(row.activation_slots(other)) == 1
            narrower = decision.is_integer and decision.kernel != dtype == "int16"
            if (
                moves_one
                and narrower
                and _has_kernel(draft, other, dtype)
                and not row.weight_slots(other, graph)
            ):
                draft.amend(other, kernel=dtype)
                pending.append(other)
