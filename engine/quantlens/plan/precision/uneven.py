"""Tensors that hold parts with very different ranges, such as boxes beside scores.

One scale flattens the narrow part. That matters where the part is read on its own: in a float
output, by a float operator, or by a slice. From there back to where the parts came together, the
operators stay float.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from quantlens.graph import Operator, TensorId
from quantlens.graph.weights import magnitudes
from quantlens.ops import spec_for
from quantlens.ops.table import moved_from
from quantlens.plan.decision import FLOAT_KERNEL
from quantlens.plan.draft import Draft
from quantlens.plan.group import WORST_RATIO
from quantlens.plan.precision.keep_float import (
    can_keep_float,
    is_float_output,
    keep_float,
    keep_result_float,
)
from quantlens.reasons import Reason
from quantlens.reasons import precision as why
from quantlens.reasons.ranges import FORCED_TO_ONE_SCALE
from quantlens.recipe import INTEGER_MODES

_LEAST_ROWS = 16  # Fewer values of a channel do not show how far it varies.
_DEAD_SHARE = 2.0**-17  # A channel that varies by less than this share of the range is constant.
_LAYER_MARGIN = 2  # A float layer costs more, so its result must be this much more uneven.
_UNEVEN_WEIGHTS = 8
_LEAST_ZEROS = 0.05  # The share of a summand that is 0 where the other one fills in.


class _Part(NamedTuple):
    """The narrowest part of a tensor."""

    span: float
    origin: Operator  # It put that part beside the wide ones.


def keep_uneven_in_float(draft: Draft) -> None:
    if draft.settings.strict or not draft.ranges:
        return
    parts: dict[TensorId, _Part] = {}
    origins = draft.found(_possible_origins)
    for operator in draft.graph.operators.values() if origins else ():
        may_have_part = operator in origins or not parts.keys().isdisjoint(operator.inputs)
        if may_have_part and (dtype := INTEGER_MODES.get(draft.operators[operator.id].mode)):
            for id in operator.outputs:
                if part := _narrow_part(draft, operator, id, WORST_RATIO[dtype], parts):
                    parts[id] = part
    needed = [id for id, part in parts.items() if _is_read_in_float(draft, id, part)]
    for operator, dtype in draft.integer_operators(draft.found(_cuts)):
        if reason := _narrow_cut(draft, operator, WORST_RATIO[dtype]):
            keep_float(draft, operator, reason)
            needed += reason.caused_by
    seen = set()
    while needed:
        if (id := needed.pop()) not in seen:
            seen.add(id)
            needed += _write_in_float(draft, id, parts)


def _possible_origins(draft: Draft) -> set[Operator]:
    """The operators that put a narrow part beside wide ones, for the coarsest type."""
    return {
        operator
        for operator in draft.graph.operators.values()
        if any(
            _narrow_part(draft, operator, id, WORST_RATIO["int8"], {}) for id in operator.outputs
        )
    }


def _cuts(draft: Draft) -> list[Operator]:
    return [operator for operator in draft.graph.operators.values() if spec_for(operator).cuts]


def note_uneven_joins(draft: Draft, operators: Iterable[tuple[Operator, str]]) -> None:
    """Where such a join has to be integer, its result says what that costs."""
    for operator, dtype in operators:
        if uneven := _uneven_join(draft, operator, WORST_RATIO[dtype]):
            note = FORCED_TO_ONE_SCALE(uneven.caused_by, **uneven.facts)
            decision = draft.written[operator.outputs[0]]
            draft.written[operator.outputs[0]] = decision._replace(
                reasons=(note, *decision.reasons)
            )


def _spans(draft: Draft, ids: Iterable[TensorId | None]) -> dict[TensorId, float]:
    """Of the activations that are not always 0."""
    return {
        id: span
        for id in filter(None, ids)
        if id in draft.ranges
        and not draft.graph.stored_form(id).data
        and (span := draft.ranges[id].range.span)
    }


def _uneven_join(draft: Draft, operator: Operator, ratio: int) -> Reason | None:
    spec = spec_for(operator)
    joins = spec.same_scale and spec.activations is None
    return _uneven_operands(draft, operator, ratio) if joins else None


def _uneven_operands(draft: Draft, operator: Operator, ratio: int) -> Reason | None:
    spans = _spans(draft, operator.inputs)
    if not spans or max(spans.values()) <= ratio * min(spans.values()):
        return None
    narrow, wide = min(spans, key=spans.__getitem__), max(spans, key=spans.__getitem__)
    return why.RANGES_DIFFER(
        [narrow, wide], operator=operator.label, narrow=spans[narrow], wide=spans[wide]
    )


def _narrow_part(
    draft: Draft, writer: Operator, id: TensorId, ratio: int, parts: dict[TensorId, _Part]
) -> _Part | None:
    spec = spec_for(writer)
    if spec.activation or spec.exponential or writer.option("fusedActivationFunction"):
        return None  # A channel that stays near 0 after these is a feature that did not fire.
    found = []
    if spec.weights:
        ratio *= _LAYER_MARGIN
        is_read_apart = any(not _is_layer(draft, use.reader) for use in draft.graph.uses(id))
        if is_read_apart and id in draft.ranges and _has_uneven_weights(draft, writer):
            found.append(_Part(_narrowest_channel(draft, id, from_zero=True), writer))
    else:
        operands = _spans(draft, writer.inputs)
        # A sum of two layers' results mixes their channels, as a residual block means it to.
        is_sum = len(operands) > 1 and not spec.same_scale
        inherited = (parts[each] for each in operands if each in parts)
        found += (each for each in inherited if not (is_sum and spec_for(each.origin).weights))
        if (uneven := _uneven_operands(draft, writer, ratio)) and _are_apart(draft, writer, uneven):
            found.append(_Part(float(uneven.facts["narrow"]), writer))
        elif (spec.adds or spec.scales) and len(operands) == 1:
            found.append(_Part(_narrowest_by_constant(draft, writer), writer))
    part = min(found, key=lambda each: each.span, default=None)
    return part if part and _spans(draft, [id]).get(id, 0) > ratio * part.span else None


def _is_layer(draft: Draft, id: str) -> bool:
    return id in draft.graph.operators and bool(spec_for(draft.graph.operators[id]).weights)


def _has_uneven_weights(draft: Draft, layer: Operator) -> bool:
    """Without them, uneven channels come from an outlier among the samples."""
    spec = spec_for(layer)
    weights, axis = draft.operand(layer, spec.weights[0]), spec.channel_axis(layer, draft.graph)
    if axis is None or not weights.has_values or len(weights.shape) <= axis:
        return False
    sizes = magnitudes(weights, axis)
    return bool(sizes.min() * _UNEVEN_WEIGHTS < sizes.max())


def _are_apart(draft: Draft, operator: Operator, uneven: Reason) -> bool:
    """Whether the narrow operand has places of its own in the result."""
    spec = spec_for(operator)
    if not spec.adds:
        return spec.same_scale and not spec.filler_limit
    stats = (draft.stats or {}).get(uneven.caused_by[1])
    lows, highs, counts = stats.histogram.bins if stats else np.zeros((3, 0))
    return bool(counts[(lows == 0) & (highs == 0)].sum() > _LEAST_ZEROS * counts.sum())


def _narrowest_by_constant(draft: Draft, operator: Operator) -> float:
    """Statistics show only the last axis, and a constant factor may vary along any other."""
    result, tensors = operator.outputs[0], draft.graph.tensors
    narrowest = _narrowest_channel(draft, result)
    constants = (tensors[id] for id in operator.inputs if id and tensors[id].has_values)
    if spec_for(operator).scales and (factors := next(constants, None)) and result in draft.ranges:
        for axis in (axis for axis, size in enumerate(factors.shape[:-1]) if size > 1):
            if (sizes := magnitudes(factors, axis)).any():
                share = sizes[sizes > 0].min() / sizes.max()
                narrowest = min(narrowest, float(share) * draft.ranges[result].range.span)
    return narrowest


def _narrowest_channel(draft: Draft, id: TensorId, from_zero: bool = False) -> float:
    """How far the values of the narrowest channel vary or, with `from_zero`, how far they reach."""
    stats = (draft.stats or {}).get(id)
    if not stats or not stats.channels or stats.channels.rows < _LEAST_ROWS:
        return np.inf
    lows, highs = stats.channels.lows, stats.channels.highs
    spans = np.maximum(highs, 0) - np.minimum(lows, 0) if from_zero else highs - lows
    return float(spans[highs - lows > _DEAD_SHARE * stats.range.span].min(initial=np.inf))


def _is_read_in_float(draft: Draft, id: TensorId, part: _Part) -> bool:
    """A float operator deep in a network is no reason to take a layer off its kernel."""
    uses, decisions = draft.graph.uses(id), draft.operators
    return any(is_float_output(draft, use) for use in uses) or (
        spec_for(part.origin).same_scale
        and all(
            use.reader in decisions and decisions[use.reader].kernel == FLOAT_KERNEL for use in uses
        )
    )


def _narrow_cut(draft: Draft, operator: Operator, ratio: int) -> Reason | None:
    spec = spec_for(operator)
    if not can_keep_float(draft, operator):
        return None
    whole = str(operator.inputs[spec.activation_slots(operator)[0]])
    read = (id for id in operator.outputs if draft.graph.uses(id))
    wide, narrow = _spans(draft, [whole]).get(whole, 0.0), _spans(draft, read).values()
    source = _source(draft, whole)
    if source and spec_for(source).weights:
        ratio *= _LAYER_MARGIN
    if not narrow or wide <= ratio * min(narrow):
        return None
    return why.NARROW_PART([whole], operator=operator.label, narrow=min(narrow), wide=wide)


def _source(draft: Draft, id: TensorId) -> Operator | None:
    """The operator that computed a tensor's values, before any that only moved them."""
    while moved := moved_from(draft.graph, id):
        id = moved
    return draft.graph.writers.get(id)


def _write_in_float(draft: Draft, id: TensorId, parts: dict[TensorId, _Part]) -> Iterator[TensorId]:
    """Yields the operands that have to be float for that."""
    writer = draft.graph.writers.get(id)
    if writer is None or writer.id in draft.selection.mode_rules or id not in draft.ranges:
        return
    ratio = WORST_RATIO[INTEGER_MODES.get(draft.operators[writer.id].mode, "int8")]
    moved = moved_from(draft.graph, id)
    mixed = [moved] if moved else [each for each in writer.inputs if each and each in parts]
    if spec_for(writer).weights:
        mixed = []
    if reason := _uneven_join(draft, writer, ratio):
        keep_float(draft, writer, reason)
    elif mixed and spec_for(writer).same_scale:
        keep_float(draft, writer, why.MOVES_UNEVEN(mixed, operator=writer.label))
    else:
        reason = why.MIXES_RANGES(operator=writer.label, wide=draft.ranges[id].range.span)
        keep_result_float(draft, writer, reason)
    yield from mixed
