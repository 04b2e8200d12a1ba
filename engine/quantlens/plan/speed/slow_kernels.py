"""Operators whose 8-bit kernel is a builtin one, and far slower than the float or hybrid one."""

from collections import defaultdict

from quantlens.graph import Operator
from quantlens.ops import HYBRID, spec_for
from quantlens.plan.decision import FLOAT_KERNEL, UNCHANGED
from quantlens.plan.draft import Draft
from quantlens.plan.precision.keep_float import WORTH_HYBRID, can_keep_float, keep_float
from quantlens.plan.speed.gains import NOTICEABLE, float_activations, may_use_float, time_of
from quantlens.reasons import speed as why
from quantlens.targets import speed, xnnpack

_LEAST_SHARE = 0.02  # Of the model's time, that all the operators of a kind must save together.
_WORTH_SMALL_HYBRID = 250e3  # Nanoseconds, which a small LSTM saves only on a long sequence.


def avoid_slow_kernels(draft: Draft) -> None:
    if not may_use_float(draft):
        return
    by_kind: dict[str, list[tuple[Operator, float, float]]] = defaultdict(list)
    for operator, dtype in draft.integer_operators():
        spec, is_builtin = spec_for(operator), dtype not in xnnpack.TYPES.get(operator.kind, ())
        if dtype == "int16" or not is_builtin or not can_keep_float(draft, operator):
            continue
        if spec.states:
            _prefer_hybrid(draft, operator, dtype)
        elif not spec.weights and not spec.table:
            slow, fast = time_of(draft, operator, dtype), _float_time(draft, operator, dtype)
            if slow > fast:
                by_kind[operator.kind].append((operator, slow, fast))
    savings = {kind: sum(slow - fast for _, slow, fast in each) for kind, each in by_kind.items()}
    if max(savings.values(), default=0) < NOTICEABLE:
        return
    least = max(NOTICEABLE, _LEAST_SHARE * (_model_time(draft) - sum(savings.values())))
    for kind in (kind for kind, saving in savings.items() if saving >= least):
        for operator, slow, fast in by_kind[kind]:
            dtype = draft.operators[operator.id].kernel
            reason = why.FLOAT_IS_FASTER(operator=operator.label, dtype=dtype, ratio=slow / fast)
            keep_float(draft, operator, reason)


def _float_time(draft: Draft, operator: Operator, dtype: str) -> float:
    """With a conversion on every side."""
    sizes = (each.size for each in float_activations(draft, operator))
    conversions = sum(speed.conversion_time(size, "float32", dtype) for size in sizes)
    return time_of(draft, operator, "float32") + conversions


def _model_time(draft: Draft) -> float:
    kernels = {id: each.kernel for id, each in draft.operators.items() if each.kernel != UNCHANGED}
    return sum(
        time_of(draft, draft.graph.operators[id], "float32" if kernel == FLOAT_KERNEL else kernel)
        for id, kernel in kernels.items()
    )


def _prefer_hybrid(draft: Draft, lstm: Operator, dtype: str) -> None:
    """With fuse_lstm=auto, fusing must not make a model slow. One that came fused stays integer."""
    hybrid = draft.find_kernel(lstm, HYBRID)
    was_fused_here = "/" in lstm.id
    if draft.settings.fuse_lstm != "auto" or not was_fused_here or not hybrid or hybrid.obstacle:
        return
    slots = spec_for(lstm).weight_slots(lstm, draft.graph)
    is_large = sum(draft.operand(lstm, slot).size for slot in slots) >= WORTH_HYBRID
    slow, fast = time_of(draft, lstm, dtype), time_of(draft, lstm, HYBRID)
    if slow - fast >= (NOTICEABLE if is_large else _WORTH_SMALL_HYBRID):
        reason = why.HYBRID_IS_FASTER(operator=lstm.label, ratio=slow / fast)
        draft.amend(lstm, kernel=HYBRID, reasons=(reason,))
