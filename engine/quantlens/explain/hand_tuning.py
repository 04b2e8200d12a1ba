"""Tuning by hand: what can be set on a tensor or an operator, and the recipe that sets it."""

from collections.abc import Iterable
from typing import Any

from quantlens.blocks import find_blocks
from quantlens.calibrate import TensorStats
from quantlens.graph import Array, Encoding, Operator, OperatorId, Params, TensorId
from quantlens.graph.ranges import LIMITS, Range, range_params, representable
from quantlens.graph.weights import extremes
from quantlens.ops import Role, spec_for
from quantlens.plan import Status
from quantlens.reasons import ranges, weights
from quantlens.reasons.operators import NO_RANGE, NOT_FINITE
from quantlens.recipe import HandRange, Recipe, Rule, edits
from quantlens.workspace import Snapshot

_MOST_SINGLE_RULES = 3
_FIXED = (ranges.FIXED, ranges.EXISTING)
_AS_WEIGHTS = (weights.PER_CHANNEL, weights.PER_TENSOR, weights.BLOCKWISE)


def selector(snapshot: Snapshot, id: TensorId) -> str:
    return edits.selector(id, snapshot.source, snapshot.graph)


def leader(snapshot: Snapshot, id: TensorId) -> TensorId:
    """The tensor whose range this one shares; itself, if it follows none."""
    ties = (each for each in snapshot.decision(id).reasons if each.cause is ranges.TIED)
    return next((tie.caused_by[0] for tie in ties), id)


def tied_to(snapshot: Snapshot, id: TensorId) -> list[TensorId]:
    """The other tensors that share its scale because a kernel demands it."""
    first = leader(snapshot, id)
    others = (each for each in snapshot.plan.tensors if each != id)
    return [each for each in others if leader(snapshot, each) == first]


def range_lock(snapshot: Snapshot, id: TensorId) -> str | None:
    """Why a range set by hand would have no effect, if it would have none."""
    decision = snapshot.decision(id)
    if decision.range is None:
        if any(each.cause in (NO_RANGE, NOT_FINITE) for each in decision.reasons):
            return None
        return decision.reasons[0].message(snapshot.name_of)
    first = leader(snapshot, id)
    for reason in snapshot.decision(first).reasons:
        if reason.cause in _FIXED:
            tie = f"It shares the scale of {snapshot.name_of(first)}. " if first != id else ""
            return tie + reason.message(snapshot.name_of)
    return None


def hand_range(snapshot: Snapshot, id: TensorId) -> tuple[HandRange, int] | None:
    """The range that a rule gives it or a tensor tied to it, and that rule's number."""
    ruled = snapshot.selection.ranges
    return ruled.get(leader(snapshot, id)) or ruled.get(id)


def with_range(snapshot: Snapshot, id: TensorId, low: float | None, high: float | None) -> Recipe:
    """The recipe with this range set by hand. A bound of None is automatic."""
    recipe = _without(snapshot, _ruled_ties(snapshot, id), "range")
    return with_tensor_values(snapshot, [id], recipe, range=(low, high))


def without_range(snapshot: Snapshot, id: TensorId) -> Recipe:
    """Back to the automatic range. A rule that also selects other tensors is only overridden."""
    recipe = _without(snapshot, _ruled_ties(snapshot, id), "range")
    remaining = snapshot.prepared.selection(recipe).ranges
    if remaining.keys().isdisjoint(_ruled_ties(snapshot, id)):
        return recipe
    return with_range(snapshot, id, None, None)


def _ruled_ties(snapshot: Snapshot, id: TensorId) -> set[TensorId]:
    first = leader(snapshot, id)
    return {id, *(each for each in snapshot.selection.ranges if leader(snapshot, each) == first)}


def _without(snapshot: Snapshot, ids: Iterable[TensorId], key: str) -> Recipe:
    selected = {Rule(tensor=name).selector for id in ids for name in (id, selector(snapshot, id))}
    return edits.without_keys(snapshot.recipe, selected, [key])


def percentile_range(stats: TensorStats, percentile: float) -> Range:
    """Clips what lies beyond the percentile at each end, but never towards 0."""
    low, high = stats.finite_range
    share = percentile / 100
    return Range(
        min(stats.quantile(1 - share), 0.0) if low < 0 else low,
        max(stats.quantile(share), 0.0) if high > 0 else high,
    )


def is_weights(snapshot: Snapshot, id: TensorId) -> bool:
    return any(reason.cause in _AS_WEIGHTS for reason in snapshot.decision(id).reasons)


def preview(snapshot: Snapshot, id: TensorId, range: Range) -> Params:
    """The scale and zero point that a range would give, before any floor of a kernel."""
    dtype = snapshot.decision(id).encoding.dtype
    symmetric = is_weights(snapshot, id) and dtype != "uint8"
    return range_params(range, dtype if dtype in LIMITS else "int8", symmetric)


def levels_used(stats: TensorStats, encoding: Encoding) -> tuple[int, int]:
    """How many integer levels the values span, and how many the type has."""
    assert encoding.params is not None
    covered, scale = representable(encoding), encoding.params.largest_scale
    low, high = (min(max(bound, covered.low), covered.high) for bound in stats.finite_range)
    lowest, highest = LIMITS[encoding.dtype]
    return round(high / scale) - round(low / scale) + 1, highest - lowest + 1


def channel_extremes(snapshot: Snapshot, id: TensorId) -> tuple[Array, Array] | None:
    """The least and greatest value of each output channel, if it is float weights."""
    graph, tensor = snapshot.graph, snapshot.tensors[id]
    if not tensor.has_values or "float" not in tensor.dtype or len(tensor.shape) < 2:
        return None
    for use in graph.uses(id):
        reader = graph.operators.get(use.reader)
        if reader and spec_for(reader).role(reader, use.slot, graph) is Role.WEIGHTS:
            return extremes(tensor, spec_for(reader).channel_axis(reader, graph) or 0)
    return None


def with_tensor_values(
    snapshot: Snapshot, ids: Iterable[TensorId], recipe: Recipe, **values: Any
) -> Recipe:
    """Add a rule that sets these values for each tensor."""
    return edits.with_values(recipe, [{"tensor": selector(snapshot, id)} for id in ids], **values)


def with_operator_values(
    snapshot: Snapshot, operators: Iterable[Operator], recipe: Recipe, **values: Any
) -> Recipe:
    """Add a rule for each operator, which selects it by its first output."""
    outputs = [operator.outputs[0] for operator in operators if operator.outputs]
    return with_tensor_values(snapshot, outputs, recipe, **values)


def with_setting(
    snapshot: Snapshot, operators: Iterable[OperatorId], key: str, value: object
) -> Recipe:
    """A whole block gets one rule, and so do many operators. With a value of None, they only
    lose what rules of their own gave them."""
    graph = snapshot.graph
    outputs = {id: output for id in operators for output in graph.operators[id].outputs[:1]}
    names = {id: selector(snapshot, output) for id, output in outputs.items()}
    blocks = [each for each in find_blocks(graph) if all(id in names for id in each.operators)]

    own = {*names.values(), *outputs.values()}
    selected = {rule.selector for rule in snapshot.recipe.rules if rule.tensor in own}
    selected |= {Rule(block=each.name).selector for each in blocks}
    recipe = edits.without_listed(edits.without_keys(snapshot.recipe, selected, [key]), own, key)
    if value is None:
        return recipe

    selections: list[dict[str, object]] = [{"tensor": name} for name in names.values()]
    if block := next((each for each in blocks if 1 < len(each.operators) == len(names)), None):
        selections = [{"block": block.name}]
    elif len(names) > _MOST_SINGLE_RULES:
        selections = [{"tensors": list(names.values())}]
    return recipe.with_rules(
        [*recipe.rules, *(Rule.parse({**each, key: value}) for each in selections)]
    )


def operators_after(snapshot: Snapshot, *ids: TensorId) -> list[OperatorId]:
    """Every operator that the tensors' values reach, with the subgraphs that those call."""
    graph = snapshot.graph
    found: set[OperatorId] = set()
    pending = [reader for id in ids for reader in graph.readers(id)]
    while pending:
        if (operator := pending.pop()).id not in found:
            found.add(operator.id)
            pending += [reader for output in operator.outputs for reader in graph.readers(output)]
            pending += [op for index in operator.callees for op in graph.subgraphs[index].operators]
    return [each for each in graph.operators if each in found]


def is_quantized(snapshot: Snapshot, id: TensorId) -> bool:
    """Whether the tensor is quantized or, if a pass replaced it, all its replacements are."""
    forms = [id] if id in snapshot.plan.tensors else snapshot.prepared.became.get(id, ())
    return bool(forms) and all(snapshot.decision(each).status is Status.QUANTIZED for each in forms)
