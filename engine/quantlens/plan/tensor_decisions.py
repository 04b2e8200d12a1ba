"""One decision for each tensor, to show in its row. No tensor is left without a reason."""

from quantlens.graph import Operator, Tensor, Use
from quantlens.ops import HYBRID, Role, spec_for
from quantlens.plan.decision import Decision, Status
from quantlens.plan.draft import Draft
from quantlens.reasons import Reason
from quantlens.reasons import weights as why
from quantlens.reasons.operators import MODE_KEEPS_FLOAT, READERS_FLOAT
from quantlens.reasons.ranges import HAND_RANGE_IGNORED
from quantlens.recipe import INTEGER_MODES

_KINDS = {Role.WEIGHTS: "weights", Role.BIAS: "biases", Role.STATE: "states"}
# Where a constant's readers differ, the row shows the most telling of their decisions.
_PRECEDENCE = [Status.SKIPPED, Status.QUANTIZED, Status.ALREADY_QUANTIZED, Status.NOT_APPLICABLE]


def tensor_decision(draft: Draft, tensor: Tensor) -> Decision:
    decision = draft.written.get(tensor.id) or _decision(draft, tensor)
    if decision.encoding.params and (layer := _layer_denied_4_bits(draft, tensor, decision)):
        how = "is quantized already" if tensor.data else "is computed as the model runs"
        note = why.NOT_4_BITS(operator=layer.label, how=how)
        decision = decision._replace(reasons=(*decision.reasons, note))
    if tensor.id in draft.too_coarse and decision.status is Status.QUANTIZED:
        decision = decision._replace(reasons=(draft.too_coarse[tensor.id], *decision.reasons))
    if tensor.id in draft.selection.ranges and not _has_range(draft, tensor, decision):
        rule = draft.selection.ranges[tensor.id][1]
        cause = "its scale is not its own" if decision.encoding.params else "it gets no scale"
        ignored = HAND_RANGE_IGNORED(rule=rule, why=cause)
        return decision._replace(reasons=(*decision.reasons, ignored))
    return decision


def _has_range(draft: Draft, tensor: Tensor, decision: Decision) -> bool:
    """A tensor that is written in float may still be quantized for its readers."""
    reads = (draft.reads.get(use) for use in draft.graph.uses(tensor.id))
    return any(each and each.range for each in (decision, *reads))


def _layer_denied_4_bits(draft: Draft, tensor: Tensor, decision: Decision) -> Operator | None:
    """weight_bits reaches only weights that are stored as floats."""
    if (tensor.data and tensor.is_float) or decision.encoding.dtype == "int4":
        return None
    for use in draft.graph.uses(tensor.id):
        if layer := draft.graph.operators.get(use.reader):
            spec = spec_for(layer)
            is_weights = use.slot in spec.weights and not spec.any_operand_as_weights
            if is_weights and draft.selection.settings(layer).weight_bits == 4:
                return layer
    return None


def _left(tensor: Tensor, status: Status, *reasons: Reason) -> Decision:
    return Decision(status, tensor.encoding, reasons)


def _decision(draft: Draft, tensor: Tensor) -> Decision:
    graph = draft.graph
    writer, uses = graph.writers.get(tensor.id), graph.uses(tensor.id)
    if writer and writer.id in draft.dropped:
        return _left(tensor, Status.REMOVED, draft.dropped[writer.id])
    if not tensor.is_float or tensor.sparsity:
        return _not_plain_float(draft, tensor)
    if writer and writer.kind in ("DEQUANTIZE", "DENSIFY"):
        made = why.CONVERSION([str(writer.inputs[0])], operator=writer.label)
        return _left(tensor, Status.NOT_APPLICABLE, made)
    if tensor.id in draft.carried_in_float and not (writer and draft.operators[writer.id].reasons):
        return _left(tensor, Status.SKIPPED, draft.carried_in_float[tensor.id])
    if writer:
        return _in_float(draft, tensor, writer, "activations")
    if owner := graph.inner_owners.get(tensor.id):
        return _left(tensor, Status.NOT_APPLICABLE, why.INNER(operator=owner.label))

    readings = [_reading(draft, tensor, use) for use in uses if use.reader in graph.operators]
    if not readings:
        return _left(tensor, Status.NOT_APPLICABLE, why.UNUSED())
    if tensor.data:
        return min(readings, key=lambda decision: _PRECEDENCE.index(decision.status))
    # An input arrives in float; what matters is whether it is then converted.
    return next((each for each in readings if each.status is Status.QUANTIZED), readings[0])


def _not_plain_float(draft: Draft, tensor: Tensor) -> Decision:
    if tensor.data:
        # Weights may reach their layer through the operators that unpack them.
        forms = [tensor.id]
        for id in forms:
            for use in draft.graph.uses(id):
                if (read := draft.reads.get(use)) and read.status is Status.SKIPPED:
                    return read._replace(encoding=tensor.encoding)
                reader = draft.graph.operators.get(use.reader)
                if reader and reader.kind in ("DEQUANTIZE", "DENSIFY"):
                    forms += reader.outputs
                elif reader and tensor.id in _blamed(draft, reader) and not tensor.is_quantized:
                    return _left(tensor, Status.SKIPPED, *draft.operators[reader.id].reasons)
    if tensor.is_quantized:
        return _left(tensor, Status.ALREADY_QUANTIZED, why.ALREADY_QUANTIZED(dtype=tensor.dtype))
    cause = why.NOT_FLOAT if "float" in tensor.dtype else why.INDEX
    stored = f"sparse {tensor.dtype}" if tensor.sparsity else tensor.dtype
    return _left(tensor, Status.NOT_APPLICABLE, cause(dtype=stored))


def _blamed(draft: Draft, operator: Operator) -> set[str]:
    return {id for reason in draft.operators[operator.id].reasons for id in reason.caused_by}


def _reading(draft: Draft, tensor: Tensor, use: Use) -> Decision:
    if use in draft.reads:
        return draft.reads[use]
    reader = draft.graph.operators[use.reader]
    role = spec_for(reader).role(reader, use.slot, draft.graph)
    decision = _in_float(
        draft, tensor, reader, _KINDS.get(role, "such constants" if tensor.data else "activations")
    )
    if decision.status is Status.SKIPPED and not tensor.data and not tensor.is_variable:
        blamed = tensor.id in _blamed(draft, reader)
        unread = () if blamed else (READERS_FLOAT(reader.outputs[:1], operator=reader.label),)
        return decision._replace(reasons=(*unread, *decision.reasons))
    return decision


def _in_float(draft: Draft, tensor: Tensor, operator: Operator, what: str) -> Decision:
    mode, kernel, reasons, *_ = draft.operators[operator.id]
    if reasons:
        # The composite's own result stands for all that is inside it.
        is_inside = draft.graph.is_in_composite(operator) and what != "weights"
        by_design = is_inside or (kernel == HYBRID and what != "activations")
        return _left(tensor, Status.NOT_APPLICABLE if by_design else Status.SKIPPED, *reasons)
    if mode in INTEGER_MODES:
        return _left(tensor, Status.NOT_APPLICABLE, why.READ_AS_IT_IS(operator=operator.label))
    rule = draft.selection.mode_rules.get(operator.id)
    by_rule = f" by rule {rule}" if rule else ""
    reason = MODE_KEEPS_FLOAT(operator=operator.label, mode=mode, by_rule=by_rule, what=what)
    return _left(tensor, Status.NOT_APPLICABLE, reason)
