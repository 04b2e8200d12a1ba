"""Make a RELU, or another clamp, the fused activation of the operator before it.

The operator's result then needs a range for the clamped values only.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

from quantlens.graph import Graph, Operator, Table, TensorId
from quantlens.passes.edits import Edit, edit_pass
from quantlens.passes.operands import (
    ACTIVATION,
    keeps_stored_range,
    of_kind,
    private_writer,
    with_constant,
)
from quantlens.reasons.cleanup import ACTIVATION_FUSED

_Bounds = tuple[float, float]

_CLAMPS = {"RELU": (0, math.inf), "RELU_N1_TO_1": (-1.0, 1.0), "RELU6": (0.0, 6.0)}
_FUSED: list[_Bounds] = [(-math.inf, math.inf), *_CLAMPS.values()]  # By their codes in the schema.
FUSED_CODES = {kind: _FUSED.index(bounds) for kind, bounds in _CLAMPS.items()}
# Pools are left out: their result shares the input's scale, which a lone activation does not.
FUSING_OPTIONS = {
    "CONV_2D": "Conv2DOptions",
    "DEPTHWISE_CONV_2D": "DepthwiseConv2DOptions",
    "FULLY_CONNECTED": "FullyConnectedOptions",
    "ADD": "AddOptions",
    "SUB": "SubOptions",
    "MUL": "MulOptions",
}


def _find(graph: Graph) -> Iterator[Edit]:
    for activation in of_kind(graph, *_CLAMPS, "MAXIMUM", "MINIMUM"):
        if not (clamp := _clamp(graph, activation)):
            continue
        (input, (low, high)), output = clamp, activation.outputs[0]
        writer = private_writer(graph, input)
        if (
            not writer
            or writer.kind not in FUSING_OPTIONS
            or writer.option(ACTIVATION) >= len(_FUSED)
        ):
            continue
        own_low, own_high = _FUSED[writer.option(ACTIVATION)]
        both = max(low, own_low), min(high, own_high)
        if both in _FUSED and keeps_stored_range(graph, input, output):
            options = Table(FUSING_OPTIONS[writer.kind], {ACTIVATION: _FUSED.index(both)})
            yield Edit(
                operators=(writer.id, activation.id),
                reason=ACTIVATION_FUSED(activation=activation.label, operator=writer.label),
                added=(replace(writer.with_options(options), outputs=(output,)),),
                merged={input: output},
            )


def _clamp(graph: Graph, operator: Operator) -> tuple[TensorId, _Bounds] | None:
    """The tensor that an operator clamps, and the bounds."""
    if operator.kind in _CLAMPS:
        return str(operator.inputs[0]), _CLAMPS[operator.kind]
    if not (operands := with_constant(graph, operator)):
        return None
    input, constant = operands
    if constant.size != 1 or len(constant.shape) > len(graph.tensors[input].shape):
        return None
    bound = float(constant.values().item())
    return input, (bound, math.inf) if operator.kind == "MAXIMUM" else (-math.inf, bound)


FUSE_ACTIVATIONS = edit_pass("fuse_activations", _find)
