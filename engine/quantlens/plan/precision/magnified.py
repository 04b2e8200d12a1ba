"""Tensors whose rounding error the model itself magnifies, as it does when it standardizes.

Raw features of very different sizes, or with a large offset, share one step. Subtracting their
means and dividing by their deviations turns that step into many steps of the result, whether
operators of their own do so or the first layer's weights.
"""

import math
from collections.abc import Iterator, Set

import numpy as np

from quantlens.graph import Array, Graph, Operator, TensorId
from quantlens.graph.memo import per_graph
from quantlens.graph.ranges import LIMITS
from quantlens.graph.weights import magnitudes
from quantlens.ops import spec_for
from quantlens.plan.draft import Draft
from quantlens.plan.precision.keep_float import (
    can_keep_float,
    is_integer_input,
    keep_float,
    keep_result_float,
)
from quantlens.reasons.precision import COARSE_FOR_ITS_READERS, ERROR_MAGNIFIED
from quantlens.reasons.ranges import SATURATED
from quantlens.recipe import INTEGER_MODES

_MOST_STEPS = 8  # Of an int8 result. An error of this many leaves it with about 23 dB.
_INT8_STEPS = 255
_FEW_LEVELS = 16
_PEAK_TO_TYPICAL = 2.5  # Of the weights that one input channel meets.


def keep_magnified_in_float(draft: Draft) -> None:
    graph, raw = draft.graph, _before_any_layer(draft.graph)
    # For each channel of a tensor, the share of a later tensor's range that an error of 1 makes.
    gains: dict[TensorId, Array] = {}
    sources = draft.found(_sources_of_gain)
    for operator in reversed(list(graph.operators.values())):
        if operator not in sources and gains.keys().isdisjoint(operator.outputs):
            continue
        if (dtype := INTEGER_MODES.get(draft.operators[operator.id].mode)) is None:
            continue
        for id, gain in _operand_gains(draft, operator, dtype, raw, gains):
            if (steps := _error_in_steps(draft, id, dtype, gain)) > _MOST_STEPS:
                _protect(draft, operator, id, steps)
            gains[id] = np.maximum(*_aligned(gain, gains.get(id, gain)))


def _sources_of_gain(draft: Draft) -> set[Operator]:
    """The operators that give an operand a gain of their own. The others only hand one on."""
    raw = _before_any_layer(draft.graph)
    return {
        operator
        for operator in draft.graph.operators.values()
        if operator.outputs and any(_operand_gains(draft, operator, "int8", raw, {}))
    }


@per_graph
def _before_any_layer(graph: Graph) -> Set[TensorId]:
    raw = {id for entry in graph.entries for id in entry.inputs}
    for operator in graph.operators.values():
        if raw.isdisjoint(operator.inputs) or spec_for(operator).weight_slots(operator, graph):
            continue
        if raw.issuperset(_computed(graph, operator)):
            raw.update(operator.outputs)
    return raw


def _computed(graph: Graph, operator: Operator) -> list[TensorId]:
    floats = (id for id in operator.inputs if id and graph.tensors[id].is_float)
    return [id for id in floats if not graph.stored_form(id).data]


def _operand_gains(
    draft: Draft, operator: Operator, dtype: str, raw: Set[TensorId], gains: dict[TensorId, Array]
) -> Iterator[tuple[TensorId, Array]]:
    graph, spec, result = draft.graph, spec_for(operator), operator.outputs[0]
    is_first_layer = spec.weights == (1,) and not spec.states and operator.inputs[0] in raw
    is_moved = spec.same_scale and result in gains
    if not (is_first_layer or is_moved or spec.adds or spec.scales) or not (
        span := _span(draft, result)
    ):
        return
    operands = [id for id in _computed(graph, operator) if _span(draft, id)]
    # The parts of a join or a sum are each rounded before, so only a lone operand inherits a gain.
    if len(operands) != 1 and not (spec.adds and set(operands) <= raw):
        return
    gain = np.maximum(gains.get(result, np.zeros(1)), 1 / span)
    if is_first_layer:
        if operands == [operator.inputs[0]]:
            yield operands[0], _layer_gain(draft, operator, dtype) / span
    elif is_moved:
        same_channels = graph.tensors[operands[0]].shape[-1:] == graph.tensors[result].shape[-1:]
        yield operands[0], gain if same_channels else _typical(gain)
    elif operator.option("fusedActivationFunction"):
        return  # Its result is narrow because it is clipped.
    elif spec.adds:
        yield from ((id, gain) for id in operands)
    elif (factors := _factors(graph, operator, operands[0])) is not None:
        yield operands[0], np.multiply(*_aligned(gain, factors))


def _span(draft: Draft, id: TensorId) -> float:
    """0 for a tensor whose range says nothing about its rounding."""
    own = draft.ranges.get(id)
    usable = own and own.reasons[0].cause is not SATURATED and math.isfinite(own.range.span)
    return own.range.span if own and usable else 0.0


def _factors(graph: Graph, operator: Operator, operand: TensorId) -> Array | None:
    """By how much a product or a quotient with a constant multiplies each channel."""
    slot = 1 - operator.inputs.index(operand)
    constant, powers = graph.tensors[str(operator.inputs[slot])], spec_for(operator).powers
    by_slot = powers(operator, graph) if powers else {}
    if not constant.has_values or not constant.size or 1 - slot in by_slot:
        return None
    factors = magnitudes(constant, max(len(constant.shape) - 1, 0))
    with np.errstate(divide="ignore"):
        return np.nan_to_num(factors ** by_slot.get(slot, 1.0), posinf=0.0)


def _layer_gain(draft: Draft, layer: Operator, dtype: str) -> Array:
    """Only channels with few levels count: every filter magnifies some noise, and that is usual."""
    input, weights = draft.operand(layer, 0), draft.operand(layer, 1)
    stats, spec = (draft.stats or {}).get(input.id), spec_for(layer)
    if (
        not stats
        or not stats.channels
        or stats.channels.rows < _FEW_LEVELS
        or not weights.has_values
    ):
        return np.zeros(1)
    is_narrow = stats.channels.highs - stats.channels.lows < _FEW_LEVELS * _step(
        draft, input.id, dtype
    )
    # A matrix product's weights have their inputs along whichever axis is not their outputs'.
    axis = len(weights.shape) - 1
    if spec.any_operand_as_weights and spec.channel_axis(layer, draft.graph) == axis:
        axis -= 1
    if not is_narrow.any() or axis < 0 or weights.shape[axis] != is_narrow.size:
        return np.zeros(1)
    terms = weights.size / weights.shape[spec.channel_axis(layer, draft.graph) or 0]
    return np.where(is_narrow, magnitudes(weights, axis) * np.sqrt(terms) / _PEAK_TO_TYPICAL, 0)


def _step(draft: Draft, id: TensorId, dtype: str) -> float:
    lowest, highest = LIMITS[dtype]
    return _span(draft, id) / (highest - lowest)


def _error_in_steps(draft: Draft, id: TensorId, dtype: str, gain: Array) -> float:
    error = np.array([_step(draft, id, dtype)])
    if error[0] * gain.max() * _INT8_STEPS <= _MOST_STEPS:
        return 0.0
    stats = (draft.stats or {}).get(id)
    if stats and stats.channels and gain.size in (1, stats.channels.lows.size):
        # A channel that is smaller than a step loses no more than itself.
        error = np.minimum(error, 2 * np.maximum(-stats.channels.lows, stats.channels.highs))
    return float(_typical(error * gain)[0]) * _INT8_STEPS


def _typical(values: Array) -> Array:
    return np.asarray(np.sqrt(np.square(values).mean(keepdims=True)))


def _aligned(first: Array, second: Array) -> tuple[Array, Array]:
    """Gains that are not over the same channels count as one typical value each."""
    if first.size == second.size or 1 in (first.size, second.size):
        return first, second
    return _typical(first), _typical(second)


def _protect(draft: Draft, reader: Operator, id: TensorId, steps: float) -> None:
    if draft.settings.strict or is_integer_input(draft, id):
        draft.too_coarse[id] = COARSE_FOR_ITS_READERS(steps=steps)
        return
    if draft.operators[reader.id].is_integer and not can_keep_float(draft, reader):
        return
    keep_float(draft, reader, ERROR_MAGNIFIED([id], operator=reader.label, steps=steps))
    if writer := draft.graph.writers.get(id):
        keep_result_float(draft, writer, ERROR_MAGNIFIED([id], operator=writer.label, steps=steps))
