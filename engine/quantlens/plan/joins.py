"""Joining very different ranges in float, where the result is needed in float anyway."""

from quantlens.graph import Operator, TensorId
from quantlens.ops import spec_for
from quantlens.plan.decision import FLOAT_KERNEL
from quantlens.plan.draft import Draft
from quantlens.plan.edges import edge_type
from quantlens.reasons import Reason
from quantlens.reasons.operators import AFTER_FLOAT_JOIN, RANGES_DIFFER
from quantlens.reasons.ranges import FORCED_TO_ONE_SCALE

# Past this, the narrow side is left with under 16 of an 8-bit type's levels.
_WORST_RATIO = {"int8": 16, "uint8": 16, "int16": 16 * 256}


def uneven_join(draft: Draft, operator: Operator, dtype: str) -> Reason | None:
    spec = spec_for(operator)
    if not spec.same_scale or spec.activations is not None:
        return None
    spans = {
        id: span
        for id in filter(None, operator.inputs)
        if not draft.graph.tensors[id].data and (span := draft.ranges[id].range.span)
    }
    if not spans or max(spans.values()) <= _WORST_RATIO[dtype] * min(spans.values()):
        return None
    narrow, wide = min(spans, key=spans.__getitem__), max(spans, key=spans.__getitem__)
    return RANGES_DIFFER(
        [narrow, wide], operator=operator.label, narrow=spans[narrow], wide=spans[wide]
    )


def keep_uneven_joins_in_float(draft: Draft) -> None:
    movers = [each for each in draft.integer_operators() if spec_for(each[0]).same_scale]
    uneven = {op.id: reason for op, dtype in movers if (reason := uneven_join(draft, op, dtype))}
    if not uneven or draft.settings.strict or draft.settings.remove_final_dequantize:
        return
    float_exits = {
        use
        for entry in draft.graph.entries
        for use in entry.output_uses()
        if edge_type(draft, use.tensor, draft.settings.output_type) == "float32"
    }
    in_float = {id for id, decision in draft.operators.items() if decision.kernel == FLOAT_KERNEL}
    for operator, _ in reversed(movers):
        uses = [use for id in operator.outputs for use in draft.graph.uses(id)]
        ruled = operator.id in draft.selection.mode_rules
        if not ruled and all(use in float_exits or use.reader in in_float for use in uses):
            in_float.add(operator.id)

    mixed: set[TensorId] = set()
    for operator, _ in movers:
        if operator.id not in in_float:
            continue
        moved = [id for id in operator.inputs if id and id in mixed]
        reason = (
            AFTER_FLOAT_JOIN(moved, operator=operator.label) if moved else uneven.get(operator.id)
        )
        if reason:
            draft.amend(operator, kernel=FLOAT_KERNEL, reasons=(reason,))
            mixed.update(operator.outputs)


def note_uneven_joins(draft: Draft) -> None:
    """Where such a join has to be integer, its result says what that costs."""
    for operator, dtype in draft.integer_operators():
        if uneven := uneven_join(draft, operator, dtype):
            note = FORCED_TO_ONE_SCALE(uneven.caused_by, **uneven.facts)
            decision = draft.written[operator.outputs[0]]
            draft.written[operator.outputs[0]] = decision._replace(
                reasons=(note, *decision.reasons)
            )
