"""What the steps that protect accuracy share: taking an operator off its integer kernel."""

from quantlens.graph import Operator, TensorId, Use
from quantlens.ops import HYBRID, spec_for
from quantlens.plan.decision import FLOAT_KERNEL
from quantlens.plan.draft import Draft
from quantlens.plan.edges import edge_type
from quantlens.reasons import Reason

# Smaller weights save too little to be worth a hybrid kernel's error and its newer runtime.
WORTH_HYBRID = 1 << 14


def can_keep_float(draft: Draft, operator: Operator) -> bool:
    """Whether an operator is integer by the planner's choice, and not by a rule for its mode."""
    is_ruled = operator.id in draft.selection.mode_rules
    return draft.operators[operator.id].is_integer and not is_ruled


def keep_float(draft: Draft, operator: Operator, reason: Reason) -> None:
    if can_keep_float(draft, operator):
        draft.amend(operator, kernel=FLOAT_KERNEL, reasons=(reason,))


def keep_result_float(draft: Draft, operator: Operator, reason: Reason) -> None:
    """Where only the result needs floats, a large layer still gets integer weights."""
    if can_keep_float(draft, operator):
        kernel = HYBRID if is_worth_hybrid(draft, operator) else FLOAT_KERNEL
        draft.amend(operator, kernel=kernel, reasons=(reason,))


def is_worth_hybrid(draft: Draft, operator: Operator) -> bool:
    weights, hybrid = spec_for(operator).weights, draft.find_kernel(operator, HYBRID)
    if len(weights) != 1 or not hybrid or hybrid.obstacle or not hybrid.per_channel:
        return False
    tensor = draft.operand(operator, weights[0])
    return tensor.has_values and tensor.size >= WORTH_HYBRID


def is_float_output(draft: Draft, use: Use) -> bool:
    settings = draft.settings
    return (
        any(use.reader == entry.exit_id for entry in draft.graph.entries)
        and not settings.remove_final_dequantize
        and edge_type(draft, use.tensor, settings.output_type) == "float32"
    )


def is_integer_input(draft: Draft, id: TensorId) -> bool:
    is_input = any(id in entry.inputs for entry in draft.graph.entries)
    return is_input and edge_type(draft, id, draft.settings.input_type) != "float32"


def movers_to_float(draft: Draft, id: TensorId) -> list[Operator] | None:
    """The integer operators that only move a tensor's values to where they are wanted in float.

    None if anything computes with those values as integers, or an output needs them so.
    """
    graph, pending = draft.graph, [id]
    movers: dict[Operator, None] = {}
    while pending:
        for use in graph.uses(pending.pop()):
            reader = graph.operators.get(use.reader)
            if reader is None:
                if not is_float_output(draft, use):
                    return None
            elif draft.operators[reader.id].is_integer and reader not in movers:
                if not spec_for(reader).same_scale or not can_keep_float(draft, reader):
                    return None
                movers[reader] = None
                pending += (each for each in reader.outputs if graph.tensors[each].is_float)
    return list(movers)
