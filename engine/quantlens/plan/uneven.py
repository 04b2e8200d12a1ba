"""Tensors that hold parts with very different ranges, such as boxes beside scores.

One scale flattens the narrow part. Where such a tensor is float anyway, at the model's edge or
beside a float operator, it is put together or taken apart in float.
"""

from quantlens.graph import Operator, OperatorId, TensorId
from quantlens.ops import spec_for
from quantlens.plan.decision import FLOAT_KERNEL
from quantlens.plan.draft import Draft
from quantlens.plan.edges import edge_type
from quantlens.plan.group import WORST_RATIO
from quantlens.reasons import Reason
from quantlens.reasons.operators import MOVES_UNEVEN, NARROW_PART, RANGES_DIFFER
from quantlens.reasons.ranges import FORCED_TO_ONE_SCALE

_Movers = list[tuple[Operator, str]]


def keep_uneven_in_float(draft: Draft) -> None:
    if draft.settings.strict:
        return
    movers = [
        (operator, dtype)
        for operator, dtype in draft.integer_operators()
        if spec_for(operator).same_scale and operator.id not in draft.selection.mode_rules
    ]
    in_float = {id for id, decision in draft.operators.items() if decision.kernel == FLOAT_KERNEL}
    if not draft.settings.remove_final_dequantize:
        _join_in_float(draft, movers, set(in_float))
    _cut_in_float(draft, movers, in_float)


def note_uneven_joins(draft: Draft, operators: _Movers) -> None:
    """Where such a join has to be integer, its result says what that costs."""
    for operator, dtype in operators:
        if uneven := _uneven_join(draft, operator, dtype):
            note = FORCED_TO_ONE_SCALE(uneven.caused_by, **uneven.facts)
            decision = draft.written[operator.outputs[0]]
            draft.written[operator.outputs[0]] = decision._replace(
                reasons=(note, *decision.reasons)
            )


def _spans(draft: Draft, ids: tuple[TensorId | None, ...]) -> dict[TensorId, float]:
    """Of the activations that are not always 0."""
    return {
        id: span
        for id in filter(None, ids)
        if id in draft.ranges
        and not draft.graph.stored_form(id).data
        and (span := draft.ranges[id].range.span)
    }


def _uneven_join(draft: Draft, operator: Operator, dtype: str) -> Reason | None:
    spec = spec_for(operator)
    spans = _spans(draft, operator.inputs) if spec.same_scale and spec.activations is None else {}
    if not spans or max(spans.values()) <= WORST_RATIO[dtype] * min(spans.values()):
        return None
    narrow, wide = min(spans, key=spans.__getitem__), max(spans, key=spans.__getitem__)
    return RANGES_DIFFER(
        [narrow, wide], operator=operator.label, narrow=spans[narrow], wide=spans[wide]
    )


def _join_in_float(draft: Draft, movers: _Movers, in_float: set[OperatorId]) -> None:
    uneven = {op.id: reason for op, dtype in movers if (reason := _uneven_join(draft, op, dtype))}
    if not uneven:
        return
    float_exits = {
        use
        for entry in draft.graph.entries
        for use in entry.output_uses()
        if edge_type(draft, use.tensor, draft.settings.output_type) == "float32"
    }
    for operator, _ in reversed(movers):
        uses = [use for id in operator.outputs for use in draft.graph.uses(id)]
        if all(use in float_exits or use.reader in in_float for use in uses):
            in_float.add(operator.id)

    mixed: set[TensorId] = set()
    for operator, _ in movers:
        if operator.id in in_float:
            moved = [id for id in operator.inputs if id and id in mixed]
            reason = (
                MOVES_UNEVEN(moved, operator=operator.label) if moved else uneven.get(operator.id)
            )
            if reason:
                draft.amend(operator, kernel=FLOAT_KERNEL, reasons=(reason,))
                mixed.update(operator.outputs)


def _cut_in_float(draft: Draft, movers: _Movers, in_float: set[OperatorId]) -> None:
    graph = draft.graph
    # Each tensor that is to be had in float, with the integer movers that it came through.
    routes: dict[TensorId, Operator | None] = {
        id: None
        for entry in graph.entries
        for id in entry.inputs
        if edge_type(draft, id, draft.settings.input_type) == "float32"
    }
    routes |= {id: None for each in in_float for id in graph.operators[each].outputs}
    for operator, dtype in movers:
        slots = spec_for(operator).activation_slots(operator)
        whole = str(operator.inputs[slots[0]])
        if len(slots) != 1 or whole not in routes:
            continue
        routes |= dict.fromkeys(operator.outputs, operator)
        wide, parts = _spans(draft, (whole,)).get(whole, 0.0), _spans(draft, operator.outputs)
        if parts and wide > WORST_RATIO[dtype] * min(parts.values()) and spec_for(operator).cuts:
            reason = NARROW_PART(
                [whole], operator=operator.label, narrow=min(parts.values()), wide=wide
            )
            draft.amend(operator, kernel=FLOAT_KERNEL, reasons=(reason,))
            while earlier := routes[whole]:
                moved = MOVES_UNEVEN([whole], operator=earlier.label)
                draft.amend(
                    earlier,
                    kernel=FLOAT_KERNEL,
                    reasons=draft.operators[earlier.id].reasons or (moved,),
                )
                whole = str(earlier.inputs[spec_for(earlier).activation_slots(earlier)[0]])
