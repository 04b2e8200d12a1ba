"""Fold a MUL, ADD or SUB with a constant into the weights and bias of the layer beside it.

It is done only where the result quantizes as well. Uneven factors would make some weights small
beside the others that share their scale, and a large offset would use up the result's range.
An offset before a layer stays, since it is what centres the input.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from quantlens.graph import Array, Graph, Operator, Table, Tensor, TensorId
from quantlens.ops import spec_for
from quantlens.ops.sharing import has_other_readers
from quantlens.passes.edits import Edit, edit_pass
from quantlens.passes.fuse_activations import FUSED_CODES, FUSING_OPTIONS
from quantlens.passes.operands import (
    ACTIVATION,
    derived_constant,
    float_constant,
    is_output,
    keeps_stored_range,
    of_kind,
    private_writer,
    with_constant,
)
from quantlens.reasons.cleanup import ARITHMETIC_FOLDED
from quantlens.recipe import Selection

_ARITHMETIC = ("MUL", "ADD", "SUB")
# The largest factor over the smallest, at most.
_EVEN_BEFORE, _EVEN_AFTER = 2, 8
_MOST_FACTOR = 2**10  # And its reciprocal the least, so that weights still fit float16.
_MOST_OFFSET = 32  # Beyond it, a constant may be a mask.
_VERSION_WITH_BIAS = {"TRANSPOSE_CONV": 3}


class _Slots(NamedTuple):
    input: int
    bias: int
    output_axis: int  # Of the weights.
    input_axis: int


_LAYERS = {
    "CONV_2D": _Slots(0, 2, 0, 3),
    "DEPTHWISE_CONV_2D": _Slots(0, 2, 3, 3),
    "FULLY_CONNECTED": _Slots(0, 2, 0, 1),
    "TRANSPOSE_CONV": _Slots(2, 3, 0, 3),
}


@dataclass(frozen=True, eq=False, kw_only=True)
class _UnevenFold(Edit):
    """Harmless only if each output channel of the layer gets a scale of its own."""


def _find(graph: Graph) -> Iterator[Edit]:
    for operator in of_kind(graph, *_ARITHMETIC):
        if not (operands := with_constant(graph, operator)):
            continue
        x, constant = operands
        shape = graph.tensors[x].free_shape
        is_per_channel = constant.shape[-1:] == shape[-1:] == (constant.size,)
        if len(constant.shape) <= len(shape) and (constant.size == 1 or is_per_channel):
            edit = _into_writer(graph, operator, x, constant)
            if edit := edit or _into_reader(graph, operator, x, constant):
                yield edit


def _weights(graph: Graph, layer: Operator | None) -> Tensor | None:
    """Those of a layer whose weights and bias are plain constants."""
    if layer is None or layer.kind not in _LAYERS or layer.option("weightsFormat"):
        return None
    slots, weights = _LAYERS[layer.kind], float_constant(graph, layer.input(1))
    if not weights or len(weights.shape) != slots.input_axis + 1:
        return None
    bias = float_constant(graph, layer.input(slots.bias))
    has_plain_bias = bias and bias.size == weights.shape[slots.output_axis]
    return weights if has_plain_bias or not layer.input(slots.bias) else None


def _are_even(factors: Array, most_ratio: float) -> bool:
    least, most = float(np.abs(factors).min()), float(np.abs(factors).max())
    return 1 / _MOST_FACTOR <= least <= most <= min(_MOST_FACTOR, least * most_ratio)


def _are_small(offsets: Array, weights: Tensor, channels: int) -> bool:
    """Beside what the layer gives for inputs near 1."""
    if not (largest := float(np.abs(offsets).max())):
        return True
    _, rows = next(weights.slabs())  # Only the first: opening a model should not read it all.
    spread = 2 * float(np.abs(rows).max()) * math.sqrt(weights.size / channels)
    return largest <= min(spread, _MOST_OFFSET)


def _scaled(weights: Tensor, factors: Array, axis: int) -> Tensor:
    along = factors.reshape([-1 if each == axis else 1 for each in range(len(weights.shape))])
    return derived_constant(weights, "scaled", weights.shape, lambda: weights.values() * along)


def _with_operands(layer: Operator, operands: dict[int, TensorId]) -> Operator:
    slots = range(max(len(layer.inputs), max(operands) + 1))
    return replace(layer, inputs=tuple(operands.get(slot, layer.input(slot)) for slot in slots))


def _into_writer(graph: Graph, operator: Operator, x: TensorId, constant: Tensor) -> Edit | None:
    layer, output = private_writer(graph, x), operator.outputs[0]
    activation = operator.option(ACTIVATION)
    if not layer or not (weights := _weights(graph, layer)) or layer.option(ACTIVATION):
        return None
    if activation and not (activation in FUSED_CODES.values() and layer.kind in FUSING_OPTIONS):
        return None
    slots = _LAYERS[layer.kind]
    channels = weights.shape[slots.output_axis]
    if constant.size not in (1, channels) or not keeps_stored_range(graph, x, output):
        return None
    factors, offsets = _as_affine(operator, x, constant.values().ravel())
    is_scaled = bool((factors != 1).any())
    if is_scaled and has_other_readers(graph, layer):
        return None

    is_even = _are_even(factors, _EVEN_AFTER) and _are_small(offsets, weights, channels)
    is_bounded = np.abs(factors).max() <= _MOST_FACTOR and np.abs(offsets).max() <= _MOST_OFFSET
    is_convolution = layer.kind in ("CONV_2D", "DEPTHWISE_CONV_2D")
    if not (is_even or (is_bounded and is_convolution and _feeds_activation(graph, operator))):
        return None

    new: dict[int, Tensor] = {1: _scaled(weights, factors, slots.output_axis)} if is_scaled else {}
    bias = float_constant(graph, layer.input(slots.bias))
    if bias or offsets.any():
        new[slots.bias] = derived_constant(
            bias or constant,
            f"bias_of_{output}",
            (channels,),
            lambda: (bias.values().ravel() if bias else np.zeros(channels)) * factors + offsets,
        )
    if not new:
        return None
    folded = _with_operands(layer, {slot: tensor.id for slot, tensor in new.items()})
    if activation:
        folded = folded.with_options(Table(FUSING_OPTIONS[layer.kind], {ACTIVATION: activation}))
    version = max(layer.version, _VERSION_WITH_BIAS.get(layer.kind, 1) if slots.bias in new else 1)
    changed = {str(layer.input(slot)): each.id for slot, each in new.items() if layer.input(slot)}
    return (Edit if is_even else _UnevenFold)(
        operators=(layer.id, operator.id),
        reason=ARITHMETIC_FOLDED(arithmetic=operator.label, operator=layer.label),
        added=(replace(folded, outputs=(output,), version=version),),
        tensors=tuple(new.values()),
        merged={x: output, constant.id: new[min(new)].id, **changed},
    )


def _as_affine(operator: Operator, x: TensorId, values: Array) -> tuple[Array, Array]:
    """The factors and offsets that the operator applies to `x`."""
    if operator.kind == "MUL":
        return values, np.zeros(1)
    if operator.kind == "ADD":
        return np.ones(1), values
    return (np.ones(1), -values) if x == operator.inputs[0] else (-np.ones(1), values)


def _feeds_activation(graph: Graph, operator: Operator, steps: int = 3) -> bool:
    """As batch normalization does. Its result is then quantized whether it is folded or not."""
    output = operator.outputs[0]
    if operator.option(ACTIVATION) or not steps or is_output(graph, output):
        return bool(operator.option(ACTIVATION))
    return any(
        spec_for(reader).activation
        or reader.kind in _LAYERS
        or (reader.kind in _ARITHMETIC and _feeds_activation(graph, reader, steps - 1))
        for reader in graph.readers(output)
        if reader.kind != "SOFTMAX"
    )


def _into_reader(graph: Graph, mul: Operator, x: TensorId, constant: Tensor) -> Edit | None:
    output = mul.outputs[0]
    if mul.kind != "MUL" or mul.option(ACTIVATION) or not private_writer(graph, output):
        return None
    layer = next(iter(graph.readers(output)), None)
    if not layer or not (weights := _weights(graph, layer)) or has_other_readers(graph, layer):
        return None
    slots, factors = _LAYERS[layer.kind], constant.values().ravel()
    if layer.input(slots.input) != output or constant.size not in (1, weights.shape[-1]):
        return None
    if not _are_even(factors, _EVEN_BEFORE) or not keeps_stored_range(graph, output, x):
        return None
    scaled = _scaled(weights, factors, slots.input_axis)
    return Edit(
        operators=(mul.id, layer.id),
        reason=ARITHMETIC_FOLDED(arithmetic=mul.label, operator=layer.label),
        added=(_with_operands(layer, {slots.input: x, 1: scaled.id}),),
        tensors=(scaled,),
        merged={output: x, constant.id: scaled.id, weights.id: scaled.id},
    )


def _is_needed(graph: Graph, edit: Edit, selection: Selection) -> bool:
    settings = selection.settings(edit.added[0])
    has_channel_scales = settings.per_channel and settings.mode not in ("uint8", "float16")
    return has_channel_scales or not isinstance(edit, _UnevenFold)


FOLD_ARITHMETIC = edit_pass("fold_arithmetic", _find, _is_needed)
