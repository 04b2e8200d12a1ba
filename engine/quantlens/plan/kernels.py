"""Step 1: the kernel that each operator runs on, and every obstacle to an integer one."""

from collections.abc import Iterator, Mapping, Sequence

from quantlens._util import text
from quantlens.graph import Graph, Operator, OperatorId, Tensor, Use
from quantlens.graph.memo import per_graph
from quantlens.ops import HYBRID, OpSpec, spec_for
from quantlens.ops.control_flow import CARRIERS, defining_operators
from quantlens.ops.spec import RESTORED, present
from quantlens.plan.decision import FLOAT_KERNEL, UNCHANGED, OperatorDecision
from quantlens.plan.draft import Draft
from quantlens.plan.known_ranges import unusable_values
from quantlens.plan.precision.exact import exact_operators
from quantlens.plan.states import state_fault
from quantlens.reasons import Reason
from quantlens.reasons import operators as why
from quantlens.reasons.accuracy import WIDENED_FOR_TASK
from quantlens.reasons.sharing import COMPOSITE
from quantlens.reasons.targets import NOT_ON_TARGET
from quantlens.recipe import INTEGER_MODES
from quantlens.recipe.selection import BY_SEARCH
from quantlens.targets.available import available_mode

Choices = Mapping[OperatorId, OperatorDecision]


def choose_kernels(draft: Draft, known: Choices) -> None:
    refused = _refusals(draft) if draft.selection.recipe.needs_ranges else {}
    for operator in draft.graph.operators.values():
        if operator.id in known:
            draft.operators[operator.id] = known[operator.id]
            continue
        mode = available_mode(operator, draft.graph, draft.selection.settings(operator))
        kernel, reasons = _choose(draft, operator, mode, refused.get(operator.id))
        if draft.selection.mode_rules.get(operator.id) == BY_SEARCH and kernel != UNCHANGED:
            reasons = reasons or (WIDENED_FOR_TASK(operator=operator.label, mode=mode),)
        draft.operators[operator.id] = OperatorDecision(mode, kernel, reasons, operator.version)


def _refusals(draft: Draft) -> dict[OperatorId, Reason]:
    """What an operator's place in the graph holds against integers, unless a rule overrides it."""
    graph, selection = draft.graph, draft.selection
    found = {id: r for id, r in exact_operators(graph).items() if id not in selection.mode_rules}
    for id, reason in draft.refused.items():
        if reason.cause is not why.MASK_READ or reason.caused_by[0] not in selection.ranges:
            found[id] = reason
    for operator, caller in defining_operators(graph):
        found[operator.id] = why.INSIDE_FLOAT_OPERATOR(operator=operator.label, caller=caller.label)
    return found


def _choose(
    draft: Draft, operator: Operator, mode: str, refusal: Reason | None
) -> tuple[str, tuple[Reason, ...]]:
    spec, tensors = spec_for(operator), draft.graph.tensors
    operands = [tensors[id] for id in (*operator.inputs, *operator.outputs) if id]
    floats = [tensor for tensor in operands if tensor.is_float]
    converts = operator.kind in ("DEQUANTIZE", "DENSIFY") or spec.takes_any_type
    # Carriers take their type from the values that they carry, later.
    if not floats or converts or operator.kind in CARRIERS:
        return UNCHANGED, ()
    if mode not in INTEGER_MODES:
        # XNNPACK refuses a float16 bias beside integer weights, so a hybrid layer stays as it is.
        weights = (draft.operand(operator, slot) for slot in present(operator, spec.weights))
        is_hybrid = mode == "float16" and any(each.is_quantized for each in weights)
        return HYBRID if is_hybrid else FLOAT_KERNEL, ()
    dtype = INTEGER_MODES[mode]
    if refusal and refusal.cause is why.INSIDE_FLOAT_OPERATOR:
        return FLOAT_KERNEL, (refusal,)  # No other obstacle matters there.
    if cause := _why_hybrid(draft, operator, spec, dtype):
        if (hybrid := draft.find_kernel(operator, HYBRID)) and hybrid.obstacle:
            cause += f", and {hybrid.obstacle}"
            return FLOAT_KERNEL, (NOT_ON_TARGET(operator=operator.label, why=cause),)
        return HYBRID, (why.HYBRID_INSTEAD(operator=operator.label, why=cause),)
    if (kernel := draft.find_kernel(operator, dtype)) is None:
        return FLOAT_KERNEL, (_no_kernel(operator, spec, dtype),)
    if kernel.fault and (cause := kernel.fault(operator, draft.graph)):
        return FLOAT_KERNEL, (why.KERNEL_FAULT(operator=operator.label, why=cause),)
    if kernel.obstacle:
        return FLOAT_KERNEL, (NOT_ON_TARGET(operator=operator.label, why=kernel.obstacle),)
    obstacles = (
        *([refusal] if refusal else []),
        *_weight_obstacles(draft, operator, spec, dtype),
        *_range_obstacles(draft, operator, spec),
    )
    return (FLOAT_KERNEL, obstacles) if obstacles else (dtype, ())


def _why_hybrid(draft: Draft, operator: Operator, spec: OpSpec, dtype: str) -> str | None:
    cause = None
    if spec.table:
        narrow = draft.selection.settings(operator).weight_bits == 4 and dtype != "uint8"
        if narrow and spec.weight_slots(operator, draft.graph):
            lookup = draft.find_kernel(operator, HYBRID) or draft.kernel(operator, RESTORED)
            if lookup.int4 and not lookup.obstacle:
                cause = "no kernel gathers 4-bit integers"
    elif spec.states and HYBRID in spec.kernels:
        if (kernel := draft.find_kernel(operator, dtype)) is None:
            cause = f"it has no {dtype} kernel"
        else:
            cause = kernel.fault and kernel.fault(operator, draft.graph)
            cause = cause or kernel.obstacle or state_fault(draft, operator, dtype)
    return cause


def _no_kernel(operator: Operator, spec: OpSpec, dtype: str) -> Reason:
    if operator.custom_name:
        return why.CUSTOM(operator=operator.label)
    if operator.kind == "STABLEHLO_COMPOSITE":
        return COMPOSITE(operator=operator.label)
    modes = [mode for mode, kernel in INTEGER_MODES.items() if kernel in spec.kernels]
    if spec.weights:
        modes.append("dynamic" if HYBRID in spec.kernels else "weight_only")
    if not modes:
        return why.NO_KERNEL(operator=operator.label, dtype=dtype)
    return why.OTHER_KERNEL(operator=operator.label, dtype=dtype, modes=text.listing(modes, "or"))


@per_graph
def ranged_uses(graph: Graph) -> Mapping[OperatorId, Sequence[Use]]:
    """The inputs that are quantized like activations: those, states, and computed weights."""

    def uses(operator: Operator, spec: OpSpec) -> list[Use]:
        weights = present(operator, spec.weights)
        computed = [s for s in weights if not graph.stored_form(str(operator.inputs[s])).data]
        slots = spec.activation_slots(operator) + present(operator, spec.states) + computed
        return [operator.use(slot) for slot in slots]

    return {id: uses(operator, spec_for(operator)) for id, operator in graph.operators.items()}


def _range_obstacles(draft: Draft, operator: Operator, spec: OpSpec) -> Iterator[Reason]:
    uses = ranged_uses(draft.graph)[operator.id]
    inputs = [draft.graph.tensors[use.tensor] for use in uses if use.slot != spec.output_state]
    inner = [
        id
        for id, each in zip(operator.intermediates, spec.inner(operator), strict=False)
        if not each.fixed and not each.is_output
    ]
    outputs = [draft.graph.tensors[id] for id in (*operator.outputs, *inner)]
    label = operator.label
    missing = []
    for tensor in inputs + [output for output in outputs if output.is_float]:
        own = draft.ranges.get(tensor.id)
        stored = draft.graph.stored_form(tensor.id)
        if _is_packed(stored):
            yield why.NOT_FOLDED([stored.id], operator=label)
        elif not tensor.is_float:
            yield why.UNFIT_WEIGHTS(
                [tensor.id], operator=label, stored=tensor.dtype, why="beside a float result"
            )
        elif own is None:
            missing.append(tensor.id)
        elif what := unusable_values(own, draft.stats, tensor.id):
            yield why.NOT_FINITE([tensor.id], operator=label, what=what)
    if missing:
        cause = (
            "there is no data, and the model stores none"
            if draft.stats is None
            else "no sample reached it, as in a branch that never ran or a signature with no data"
        )
        yield why.NO_RANGE(dict.fromkeys(missing), operator=label, why=cause)


def _is_packed(stored: Tensor) -> bool:
    return stored.data is not None and (stored.dtype == "float16" or not stored.has_values)


def _weight_obstacles(
    draft: Draft, operator: Operator, spec: OpSpec, dtype: str
) -> Iterator[Reason]:
    label = operator.label
    kernel = draft.kernel(operator, dtype)
    for slot in present(operator, sorted({*spec.weights, *kernel.weight_types, *spec.biases})):
        stored = draft.graph.stored_form(str(operator.inputs[slot]))
        if _is_packed(stored):
            yield why.NOT_FOLDED([stored.id], operator=label)
        elif stored.data and stored.is_float:
            own = draft.ranges.get(stored.id)  # Not read, if the layer has no range anyway.
            if own and (what := unusable_values(own, None, stored.id)):
                yield why.NOT_FINITE([stored.id], operator=label, what=what)
        elif slot in spec.biases:
            yield why.COMPUTED_OPERAND([stored.id], operator=label, what="bias")
        elif not stored.data:
            # A bias that has to be added takes its length from their shape, which may be missing.
            unsized = len(stored.shape) <= (spec.channel_axis(operator, draft.graph) or 0)
            if spec.states or (kernel.needs_bias and unsized):
                yield why.COMPUTED_OPERAND([stored.id], operator=label, what="weights")
        elif slot in kernel.weight_types or not _takes(draft, operator, spec, dtype, stored):
            yield why.UNFIT_WEIGHTS(
                [stored.id],
                operator=label,
                stored=stored.dtype,
                why=f"with parameters that its {dtype} kernel does not take",
            )


def _takes(draft: Draft, operator: Operator, spec: OpSpec, dtype: str, weights: Tensor) -> bool:
    """Whether a kernel can read weights that are already integers."""
    kernel, params = draft.kernel(operator, dtype), weights.params
    if params is None or weights.details:
        return False
    if dtype == "uint8":
        return weights.dtype == "uint8" and params.scale.size == 1
    typed = weights.dtype == "int8" or (weights.dtype == "int4" and kernel.int4 is not None)
    along_channels = kernel.per_channel and params.axis == spec.channel_axis(operator, draft.graph)
    return typed and not params.zero_point.any() and bool(params.scale.size == 1 or along_channels)
