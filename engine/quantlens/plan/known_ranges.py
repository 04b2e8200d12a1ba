"""Each tensor's own range: measured, stored, derived or the default, in that order."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from quantlens.calibrate import Stats
from quantlens.graph import Encoding, Graph, Operator, Tensor, TensorId
from quantlens.graph.memo import per_graph
from quantlens.graph.ranges import LIMITS, Range, representable, union
from quantlens.graph.weights import constant_range
from quantlens.ops import spec_for
from quantlens.ops.control_flow import carried_values
from quantlens.plan.draft import TensorRange
from quantlens.reasons import Cause, ranges
from quantlens.reasons.reason import Fact
from quantlens.recipe import Selection

Ranges = dict[TensorId, TensorRange]


def tensor_range(
    cause: Cause, range: Range, caused_by: Iterable[TensorId] = (), **facts: Fact
) -> TensorRange:
    return TensorRange(range, (cause(caused_by, low=range.low, high=range.high, **facts),))


def known_ranges(
    graph: Graph, selection: Selection, stats: Stats | None
) -> tuple[Ranges, set[TensorId]]:
    """The ranges, and the tensors that have no usable one unless a rule gives it by hand."""
    found: Ranges = {}
    floats = [tensor for tensor in graph.tensors.values() if tensor.is_float]
    unread = _only_weights(graph).difference(selection.ranges)
    for tensor in floats:
        if tensor.id not in unread and (own := _own_range(graph, tensor, stats or {})):
            found[tensor.id] = own
    lacking = {each.id for each in floats if not _is_usable(found.get(each.id), stats, each.id)}
    for id, ((low, high), rule) in selection.ranges.items():
        if low is not None and high is not None and id in lacking:
            found[id] = tensor_range(ranges.BY_HAND, Range(low, high), rule=rule)
    for operator in graph.operators.values():
        fixed = spec_for(operator).kernels.get("int8")
        if fixed and fixed.output and operator.outputs[0] not in found:
            limits = representable(Encoding("int8", fixed.output))
            found[operator.outputs[0]] = tensor_range(
                ranges.DERIVED, limits, operator.outputs, operator=operator.label
            )

    def missing() -> list[TensorId]:
        return [each.id for each in floats if each.id not in found and each.id not in unread]

    settings = selection.recipe.settings
    if settings.propagate_ranges and missing():
        _propagate(graph, selection, found)
    if settings.default_range:
        found |= dict.fromkeys(
            missing(), tensor_range(ranges.DEFAULT, Range(*settings.default_range))
        )
    # A layer with no range stays float, so a large model opens without its weights being read.
    for id in unread:
        if any(layer.outputs[0] in found for layer in graph.readers(id)):
            found[id] = tensor_range(ranges.CONSTANT, constant_range(graph.tensors[id]))
            if _is_usable(found[id], stats, id):
                lacking.remove(id)
    return found, lacking


@per_graph
def _only_weights(graph: Graph) -> set[TensorId]:
    """The stored floats that nothing but layers' weight slots read."""
    slots = {op.use(slot) for op in graph.operators.values() for slot in spec_for(op).weights}
    tensors = (graph.tensors[id] for id in {use.tensor for use in slots} if id)
    return {
        tensor.id
        for tensor in tensors
        if tensor.is_float
        and tensor.has_values
        and not tensor.is_variable
        and slots.issuperset(graph.uses(tensor.id))
    }


def is_plainly_measured(tensor: Tensor, own: TensorRange, stats: Stats) -> bool:
    """Whether a method may narrow this range. A state sums its errors over time, so it may not."""
    is_measured = own.reasons[0].cause is ranges.MEASURED
    return is_measured and not tensor.is_variable and not unusable_values(own, stats, tensor.id)


def _is_usable(own: TensorRange | None, stats: Stats | None, id: TensorId) -> bool:
    return own is not None and unusable_values(own, stats, id) is None


def unusable_values(own: TensorRange, stats: Stats | None, id: TensorId) -> str | None:
    """What the tensor holds that no scale can cover, if anything."""
    low, high = own.range
    measured = own.reasons[0].cause is ranges.MEASURED
    if low != low or high != high or (measured and stats and stats[id].nans):
        return "NaN"
    # The square of anything larger overflows the float32 in which kernels work out multipliers.
    if own.range.magnitude > 1e18:
        return f"values of {low if -low > high else high:.3g}"
    return None


def _own_range(graph: Graph, tensor: Tensor, stats: Stats) -> TensorRange | None:
    if tensor.has_values and not tensor.is_variable:
        return tensor_range(ranges.CONSTANT, constant_range(tensor))
    measured = stats.get(tensor.id)
    partner = _converted_partner(graph, tensor)
    # With other readers, values that the model's QUANTIZE would clip still matter.
    if partner and not (
        measured and len(graph.uses(tensor.id)) > 1 and not _restored(graph, tensor)
    ):
        assert partner.params is not None
        own = tensor_range(ranges.EXISTING, representable(partner.encoding), [partner.id])
        return own._replace(exact=partner.encoding if partner.params.scale.size == 1 else None)
    if measured:
        return tensor_range(ranges.MEASURED, measured.range)
    if tensor.stored_range:
        lows, highs = tensor.stored_range
        return tensor_range(ranges.STORED, Range(float(lows.min()), float(highs.max())))
    return None


def _restored(graph: Graph, tensor: Tensor) -> bool:
    return tensor.id in graph.writers and graph.writers[tensor.id].kind == "DEQUANTIZE"


def _converted_partner(graph: Graph, tensor: Tensor) -> Tensor | None:
    """The integer tensor that the model's own DEQUANTIZE makes it from, or QUANTIZE makes of it."""
    if _restored(graph, tensor):
        partners = [graph.writers[tensor.id].inputs[0]]
    else:
        readers = (graph.operators.get(use.reader) for use in graph.uses(tensor.id))
        partners = [op.outputs[0] for op in readers if op and op.kind == "QUANTIZE"]
    tensors = (graph.tensors[str(id)] for id in partners)
    return next((each for each in tensors if each.params and each.dtype in LIMITS), None)


class _Flow(NamedTuple):
    """Values that reach `targets` from `sources` unchanged."""

    operator: Operator
    sources: list[TensorId]
    targets: tuple[TensorId, ...]


def _flows(graph: Graph, selection: Selection) -> Iterator[_Flow]:
    for operator in graph.operators.values():
        spec = spec_for(operator)
        if spec.same_scale:
            sources = [str(operator.inputs[slot]) for slot in spec.activation_slots(operator)]
            yield _Flow(operator, sources, operator.outputs)
    for operators, reads, writes in carried_values(graph):
        sources = [use.tensor for use in reads if use.tensor not in writes]
        yield _Flow(operators[0], sources, writes)
    # Where a target took an operator apart, what it computes is like the old output.
    for output, parts in selection.made_with.items():
        for id in parts if output in graph.writers else ():
            if id in graph.writers and not spec_for(graph.writers[id]).same_scale:
                yield _Flow(graph.writers[output], [output], (id,))


def _propagate(graph: Graph, selection: Selection, found: Ranges) -> None:
    waiting = deque(_flows(graph, selection))
    blocked: dict[TensorId, list[_Flow]] = {}
    while waiting:
        flow = waiting.popleft()
        operator, sources, targets = flow
        if unknown := [id for id in sources if id not in found]:
            blocked.setdefault(unknown[0], []).append(flow)
            continue
        targets = tuple(id for id in targets if graph.tensors[id].is_float)
        lacking = [id for id in targets if id not in found]
        if not lacking or not sources:
            continue
        range = union(found[id].range for id in sources)
        found |= dict.fromkeys(
            lacking, tensor_range(ranges.DERIVED, range, sources, operator=operator.label)
        )
        if len(lacking) < len(targets) and len(sources) == 1:
            kept = ranges.OWN_RANGE_KEPT(sources, operator=operator.label)
            found |= {id: found[id]._replace(reasons=(*found[id].reasons, kept)) for id in targets}
        for id in lacking:
            waiting.extend(blocked.pop(id, ()))
