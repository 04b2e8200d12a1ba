"""The rows of the operators that multiply by weights."""

from dataclasses import replace

from quantlens.graph import Graph, Operator, Table
from quantlens.ops.limits import product_floor
from quantlens.ops.spec import HYBRID, Kernel, OpSpec


def asymmetric_inputs(options: str) -> Table:
    """A hybrid kernel quantizes its input on the fly; a zero point doubles a ReLU's levels."""
    return Table(options, {"asymmetricQuantizeInputs": True})


def _is_grouped(operator: Operator, graph: Graph) -> bool:
    return graph.operand(operator, 0).shape[-1:] != graph.operand(operator, 1).shape[-1:]


def _matmul_axis(operator: Operator, graph: Graph) -> int:
    return len(graph.operand(operator, 1).shape) - (2 if operator.option("adjY") else 1)


def _hybrid_matmul_fault(operator: Operator, graph: Graph) -> str | None:
    """The kernel steps through its rows' scales and sums by one matrix on every batch axis."""
    input, weights = (graph.tensors[str(id)].free_shape for id in operator.inputs[:2])
    batch_axes = (sum(size != 1 for size in shape[:-2]) for shape in (input, weights))
    if not input or max(batch_axes) > 1:
        return "the hybrid BATCH_MATMUL is wrong with more than one batch axis"
    if len(weights) == 5 and weights[0] != 1:  # It leaves that axis out of the weights' sums.
        return "the hybrid BATCH_MATMUL is wrong with a batch on the first of five axes"
    return None


_DENSE = Kernel(floor=product_floor)
_CONVOLUTION = replace(_DENSE, needs_bias=True)

LAYERS = {
    "CONV_2D": OpSpec(
        {
            "int8": replace(_CONVOLUTION, version=3, per_channel=3, int4=7),
            "uint8": _CONVOLUTION,
            "int16": replace(_CONVOLUTION, version=4, per_channel=4, int4=7),
            HYBRID: Kernel(
                2,
                per_channel=5,
                int4=7,
                repeats_scale=_is_grouped,
                needs_unequal_scales=True,
                needs_bias=True,
            ),
        },
        weights=(1,),
        biases=(2,),
        weight_axis=0,
    ),
    "DEPTHWISE_CONV_2D": OpSpec(
        {
            "int8": replace(_CONVOLUTION, version=3, per_channel=3),
            "uint8": _CONVOLUTION,
            "int16": replace(_CONVOLUTION, version=5, per_channel=5),
            HYBRID: Kernel(6, per_channel=6, repeats_scale=lambda *_: True, needs_bias=True),
        },
        weights=(1,),
        biases=(2,),
        weight_axis=3,
    ),
    "FULLY_CONNECTED": OpSpec(
        {
            "int8": replace(_DENSE, version=4, per_channel=4, int4=10),
            "uint8": _DENSE,
            # Without an int64 bias it sums in 32 bits, which a thousand products overflow.
            "int16": replace(_DENSE, version=7, per_channel=7, int4=13, needs_bias=True),
            HYBRID: Kernel(
                9,
                per_channel=12,
                int4=10,
                blockwise=True,
                options=asymmetric_inputs("FullyConnectedOptions"),
            ),
        },
        weights=(1,),
        biases=(2,),
        weight_axis=0,
        # Shuffled weights have no axis of channels, and only their own kernel reads them.
        variant=lambda operator: OpSpec() if operator.option("weightsFormat") else None,
    ),
    "TRANSPOSE_CONV": OpSpec(
        {
            "int8": replace(_DENSE, version=2, per_channel=2),
            "uint8": _DENSE,
            "int16": replace(_CONVOLUTION, version=3, per_channel=3),
            HYBRID: Kernel(2, per_channel=2),
        },
        activations=(2,),
        weights=(1,),
        biases=(3,),
        weight_axis=0,
    ),
    "BATCH_MATMUL": OpSpec(
        {
            "int8": replace(_DENSE, version=2),
            "int16": replace(_DENSE, version=3),
            HYBRID: Kernel(
                4,
                per_channel=4,
                options=asymmetric_inputs("BatchMatMulOptions"),
                fault=_hybrid_matmul_fault,
            ),
        },
        weights=(1,),
        weight_axis=_matmul_axis,
        any_operand_as_weights=True,
    ),
    "EMBEDDING_LOOKUP": OpSpec(
        {
            "int8": Kernel(),
            "uint8": Kernel(),
            "int16": Kernel(),
            HYBRID: Kernel(1, per_channel=4, int4=4, blockwise=True),
        },
        activations=(1,),
        table=True,
        same_scale=True,
        weight_axis=0,
    ),
    # No quantized kernels, but their weights can be stored as integers.
    "CONV_3D": OpSpec(weights=(1,), biases=(2,), weight_axis=4),
    "CONV_3D_TRANSPOSE": OpSpec(activations=(2,), weights=(1,), biases=(3,), weight_axis=3),
}
