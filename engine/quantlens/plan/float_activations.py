"""Step 5 for the modes that leave activations in float: dynamic, weight_only and float16."""

import math
from collections.abc import Iterator

import numpy as np

from quantlens.graph import FLOAT, Encoding, Operator, Tensor
from quantlens.graph.values import FLOAT16_MAX
from quantlens.graph.weights import constant_range
from quantlens.ops import HYBRID, Kernel, OpSpec, spec_for
from quantlens.ops.spec import RESTORED, present
from quantlens.plan.decision import FLOAT_KERNEL, Decision, Status
from quantlens.plan.draft import Draft
from quantlens.plan.speed.delegated_forms import is_faster_unpacked
from quantlens.plan.weights import quantize_weights, weight_version
from quantlens.reasons import Reason
from quantlens.reasons import weights as why
from quantlens.reasons.speed import UNPACKED_FOR_SPEED
from quantlens.reasons.targets import WEIGHTS_FOR_TARGET
from quantlens.recipe.settings import WEIGHT_MODES

_SMALLEST_NORMAL_FLOAT16 = float(np.finfo(np.float16).smallest_normal)


def plan_float_operator(draft: Draft, operator: Operator) -> None:
    mode, kernel, *_ = draft.operators[operator.id]
    if mode == "float16" and kernel == FLOAT_KERNEL:
        _halve_constants(draft, operator)
    elif _has_integer_weights(draft, operator):
        _plan_weights(draft, operator, spec_for(operator), mode)


def weights_kernel(draft: Draft, layer: Operator) -> Kernel | None:
    """The kernel that will read a float layer's integer weights, if it gets any."""
    if not _has_integer_weights(draft, layer):
        return None
    mode, restoring = draft.operators[layer.id].mode, draft.kernel(layer, RESTORED)
    hybrid = draft.find_kernel(layer, HYBRID) if mode != "weight_only" else None
    if hybrid and not hybrid.obstacle:
        return hybrid
    picking = _picking_kernel(draft, layer, restoring) if mode == "dynamic" else None
    return picking or (None if restoring.obstacle else restoring)


def _has_integer_weights(draft: Draft, operator: Operator) -> bool:
    mode, kernel, *_ = draft.operators[operator.id]
    return kernel == HYBRID or (mode in WEIGHT_MODES and kernel == FLOAT_KERNEL)


def _plan_weights(draft: Draft, operator: Operator, spec: OpSpec, mode: str) -> None:
    slots = spec.weight_slots(operator, draft.graph)
    obstacles = {slot: tuple(_obstacles(draft, operator, slot, mode)) for slot in slots}
    hybrid = draft.find_kernel(operator, HYBRID) if mode != "weight_only" else None
    restoring, notes = draft.kernel(operator, RESTORED), []
    if hybrid and hybrid.obstacle:
        what = f"is unpacked to float on every run, since {hybrid.obstacle}"
        hybrid, notes = None, [WEIGHTS_FOR_TARGET(what=what)]
    elif hybrid and not restoring.obstacle and is_faster_unpacked(draft, operator):
        hybrid, notes = None, [UNPACKED_FOR_SPEED(operator=operator.label)]
    if hybrid and any(obstacles.values()):
        skipped = list(dict.fromkeys(str(operator.inputs[s]) for s in slots if obstacles[s]))
        verb = "is" if len(skipped) == 1 else "are"
        others = why.ALL_OR_NONE(skipped, operator=operator.label, weights=len(slots), verb=verb)
        obstacles = {slot: own or (others,) for slot, own in obstacles.items()}

    draft.amend(operator, kernel=FLOAT_KERNEL)
    for slot in slots:
        use, tensor = operator.use(slot), draft.operand(operator, slot)
        if obstacles[slot]:
            _skip(draft, operator, slot, obstacles[slot])
        elif hybrid:
            draft.reads[use] = quantize_weights(draft, operator, tensor, hybrid)
            lacks_bias = hybrid.needs_bias and not present(operator, spec.biases)
            draft.amend(
                operator,
                weight_version(hybrid, draft.reads[use].encoding),
                kernel=HYBRID,
                options=hybrid.options,
                added_bias=Decision(Status.NOT_APPLICABLE, FLOAT, ()) if lacks_bias else None,
            )
        elif mode == "dynamic" and (picking := _picking_kernel(draft, operator, restoring)):
            decision = quantize_weights(draft, operator, tensor, picking)
            draft.reads[use] = draft.written[operator.outputs[0]] = decision
            draft.amend(operator, picking.version, kernel=HYBRID)
        elif restoring.obstacle:
            reason = WEIGHTS_FOR_TARGET(what=f"stays float, since {restoring.obstacle}")
            _skip(draft, operator, slot, (reason,))
        else:
            decision = quantize_weights(draft, operator, tensor, restoring)
            draft.reads[use] = decision._replace(restored=True, reasons=(*decision.reasons, *notes))


def _picking_kernel(draft: Draft, operator: Operator, restoring: Kernel) -> Kernel | None:
    """The kernel that looks rows up as integers, so that only they are dequantized, if any."""
    if not spec_for(operator).table:
        return None
    picking = draft.kernel(operator, "int8")
    asks_int4 = draft.selection.settings(operator).weight_bits == 4
    restores_int4 = asks_int4 and restoring.int4 and not restoring.obstacle
    return None if picking.obstacle or restores_int4 else picking


def _skip(draft: Draft, operator: Operator, slot: int, reasons: tuple[Reason, ...]) -> None:
    tensor = draft.operand(operator, slot)
    computed = reasons[0].cause is why.COMPUTED_WEIGHTS
    status = Status.NOT_APPLICABLE if computed else Status.SKIPPED
    draft.reads[operator.use(slot)] = Decision(status, tensor.encoding, reasons)


def _obstacles(draft: Draft, operator: Operator, slot: int, mode: str) -> Iterator[Reason]:
    tensor = draft.operand(operator, slot)
    stored = draft.graph.stored_form(tensor.id)
    if not stored.data:
        yield why.COMPUTED_WEIGHTS()
        return
    if stored.sparsity or (stored.dtype == "float16" and stored is not tensor):
        unpacker = draft.graph.writers.get(tensor.id, operator)
        kind = f"sparse {stored.dtype}" if stored.sparsity else stored.dtype
        yield why.NOT_FLOAT_UNFOLDED(dtype=kind, operator=unpacker.label)
    elif not stored.is_float or not stored.has_values:
        yield why.NOT_FLOAT(dtype=stored.dtype)
    elif not all(map(math.isfinite, constant_range(tensor))):
        yield why.WEIGHTS_NOT_FINITE()
    if mode not in WEIGHT_MODES:
        return
    settings = draft.selection.settings(operator)
    if tensor.size < settings.min_elements:
        yield why.TOO_FEW_ELEMENTS(
            elements=tensor.size, min_elements=settings.min_elements, operator=operator.label
        )
    if settings.skip_shared_weights:
        copies = [tensor, *(each.weights for each in draft.selection.sharing.get(operator.id, ()))]
        if (readers := max(len(draft.graph.readers(each.id)) for each in copies)) > 1:
            yield why.SHARED(readers=readers)


def _halve_constants(draft: Draft, operator: Operator) -> None:
    weights = spec_for(operator).weight_slots(operator, draft.graph)
    is_composite = operator.composite_name or draft.graph.is_in_composite(operator)
    for use in operator.uses():
        tensor = draft.graph.tensors[use.tensor]
        # A delegate reads a composite's gains and scales as the converter wrote them.
        if is_composite and len(tensor.shape) - tensor.shape.count(1) < 2:
            continue
        if tensor.is_float and tensor.has_values and not tensor.is_variable:
            draft.reads[use] = _halved(tensor, is_weights=use.slot in weights)


def _halved(tensor: Tensor, is_weights: bool) -> Decision:
    largest = constant_range(tensor).magnitude
    # A mask or an epsilon that float16 cannot hold would change what the model does.
    if not is_weights and largest and not _SMALLEST_NORMAL_FLOAT16 <= largest <= FLOAT16_MAX:
        return Decision(Status.SKIPPED, FLOAT, (why.BEYOND_FLOAT16(largest=largest),))
    reasons = [why.HALF(before=4 * tensor.size, after=2 * tensor.size)]
    if largest > FLOAT16_MAX:
        reasons.append(why.CLAMPED(largest=largest))
    return Decision(Status.QUANTIZED, Encoding("float16"), tuple(reasons), restored=True)
