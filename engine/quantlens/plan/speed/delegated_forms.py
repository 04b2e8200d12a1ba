"""Forms of a layer that XNNPACK takes, where it would decline the usual one."""

from quantlens.graph import Operator
from quantlens.ops import HYBRID
from quantlens.plan.draft import Draft
from quantlens.plan.groups import Groups
from quantlens.plan.speed.gains import NOTICEABLE, is_for_xnnpack, time_of
from quantlens.reasons.speed import CENTRED_FOR_SPEED
from quantlens.targets import speed

_MOST_WIDENING = 1.5  # Centring a range that lies further to one side would cost too many levels.


def centre_matrix_operands(draft: Draft, groups: Groups) -> None:
    """XNNPACK multiplies two int8 activations only if the second has a zero point of 0."""
    products = [
        operator
        for operator, dtype in draft.integer_operators()
        if operator.kind == "BATCH_MATMUL" and dtype == "int8"
    ]
    saving = sum(
        _declined_time(draft, each, "int8") - time_of(draft, each, "int8") for each in products
    )
    if saving < NOTICEABLE or not is_for_xnnpack(draft):
        return
    reads = groups.reads
    for operator in products:
        group = reads.get(operator.use(1))
        if group is None or group.pin or group.zero_centred:
            continue
        if 2 * group.range.magnitude <= _MOST_WIDENING * group.range.span:
            group.zero_centred, group.note = True, CENTRED_FOR_SPEED(operator=operator.label)


def is_faster_unpacked(draft: Draft, operator: Operator) -> bool:
    """XNNPACK has no hybrid depthwise kernel, but it unpacks int8 weights for its float one."""
    return (
        operator.kind == "DEPTHWISE_CONV_2D"
        and is_for_xnnpack(draft)
        and operator.id not in draft.selection.mode_rules
        and draft.selection.settings(operator).weight_bits == 8
        and _declined_time(draft, operator, HYBRID) - time_of(draft, operator, "float32")
        >= NOTICEABLE
    )


def _declined_time(draft: Draft, operator: Operator, kernel: str) -> float:
    return speed.time_on_litert(operator, draft.graph, kernel, is_declined=True)
