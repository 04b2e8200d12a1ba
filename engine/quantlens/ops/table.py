"""The operator table. An operator with no row stays float."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

from quantlens.graph import Graph, Operator, Params, Table, TensorId
from quantlens.ops import fillers
from quantlens.ops.layers import LAYERS
from quantlens.ops.limits import (
    LARGEST_MULTIPLIER,
    Terms,
    comparison_guard,
    largest_over,
    last_axis_terms,
    product_floor,
    reduced_terms,
    relu6_floor,
    sigmoid_guard,
    square_floor,
    sum_fault,
)
from quantlens.ops.powers import LOGARITHM, fixed_power, pow_powers, product_powers
from quantlens.ops.recurrent import RECURRENT
from quantlens.ops.spec import Kernel, OpSpec

Kernels = dict[str, Kernel]


def _kernels(int8: int, int16: int | None, uint8: int | None = 1, **shared: Any) -> Kernels:
    """The operator version for each type of activations; None where there is no kernel."""
    versions = {"int8": int8, "uint8": uint8, "int16": int16}
    return {dtype: Kernel(version, **shared) for dtype, version in versions.items() if version}


def _amended(kernels: Kernels, dtype: str, **changes: Any) -> Kernels:
    return {**kernels, dtype: replace(kernels[dtype], **changes)}


def _moves(int8: int, int16: int | None, uint8: int | None = 1, **columns: Any) -> OpSpec:
    """An operator that only moves or picks values, and so keeps their parameters."""
    return OpSpec(_kernels(int8, int16, uint8), same_scale=True, **columns)


def _fixed(kernels: Kernels, scale: float, zero_point: int) -> Kernels:
    outputs = {
        "int8": Params.of(scale, zero_point),
        "uint8": Params.of(scale, zero_point + 128),
        "int16": Params.of(1 / 32768, 0),
    }
    return {dtype: replace(kernel, output=outputs[dtype]) for dtype, kernel in kernels.items()}


def _adds(int16: int, options: str) -> Kernels:
    # Past these ratios of input to output scale, int8 wraps around and int16 aborts. The default
    # of potScaleInt16 selects a kernel that refuses most scales.
    return _amended(
        _kernels(2, int16, floor=largest_over(64)),
        "int16",
        floor=largest_over(2**13),
        options=Table(options, {"potScaleInt16": False}),
    )


def _bounded(kernels: Kernels, terms: Terms, **largest_terms: int) -> Kernels:
    """Kernels that sum in 32 bits, with the most that one term adds in each type."""
    for dtype, largest in largest_terms.items():
        kernels = _amended(kernels, dtype, fault=sum_fault(dtype, largest, terms))
    return kernels


def _sums(kernels: Kernels) -> Kernels:
    return _bounded(kernels, reduced_terms, int8=255, uint8=255, int16=2**15)


def _activation(kernels: Kernels, **columns: Any) -> OpSpec:
    return OpSpec(kernels, activation=True, **columns)


def _sigmoid(scale: float, zero_point: int, **columns: Any) -> OpSpec:
    kernels = _fixed(_kernels(2, 3), scale, zero_point)
    return _activation(kernels, guard=sigmoid_guard, filler_limit=fillers.sigmoid_limit, **columns)


def _compares(int16: int) -> OpSpec:
    # One scale for both sides: equal values stay equal, and the int16 kernels assume it.
    return _moves(2, int16, activations=(0, 1), guard=comparison_guard, jumps=True)


_RESCALES = largest_over(LARGEST_MULTIPLIER)

OPERATORS: Mapping[str, OpSpec] = {
    **LAYERS,
    **RECURRENT,
    # Arithmetic: each input and output has a range of its own.
    "ADD": OpSpec(
        _adds(3, "AddOptions"), (0, 1), unmask=fillers.unmask_sum, adds=True, overwrites_input=True
    ),
    "SUB": OpSpec(
        _adds(5, "SubOptions"),
        (0, 1),
        unmask=fillers.unmask_difference,
        adds=True,
        overwrites_input=True,
    ),
    "MUL": OpSpec(
        _amended(_kernels(2, 4, floor=product_floor), "int8", upscaling_version=3),
        (0, 1),
        unmask=fillers.unmask_product,
        scales=True,
        powers=product_powers,
        overwrites_input=True,
    ),
    "SQUARED_DIFFERENCE": OpSpec(
        _kernels(2, None, None, floor=square_floor), (0, 1), powers=fixed_power(2, 0, 1)
    ),
    "PRELU": _activation(
        _amended(_kernels(1, 1), "int16", slot_types={1: "int8"}), activations=(0, 1)
    ),
    "MEAN": OpSpec(_sums(_kernels(2, 3, floor=_RESCALES))),
    "SUM": OpSpec(_sums(_kernels(2, 1, floor=_RESCALES))),
    "REDUCE_PROD": OpSpec(_kernels(2, 2, None)),
    "RELU": _activation(_kernels(2, 3, 2, floor=_RESCALES)),
    "RELU6": _activation(_kernels(2, 3, floor=relu6_floor)),
    "RELU_N1_TO_1": _activation(_kernels(1, None, floor=_RESCALES)),
    "RELU_0_TO_1": _activation(_kernels(1, None, floor=_RESCALES)),
    "LEAKY_RELU": _activation(_kernels(2, 2, floor=largest_over(64))),
    "HARD_SWISH": _activation(_kernels(1, None, floor=largest_over(64))),
    "ELU": _activation(_kernels(1, None, None)),
    "GELU": _activation(_kernels(2, 1, 2)),
    "ABS": OpSpec(_kernels(2, 3, None, floor=_RESCALES)),
    "EXP": OpSpec(_kernels(2, 2, None), filler_limit=fillers.exponential_limit, exponential=True),
    "LOG": OpSpec(_kernels(2, 2, None), powers=fixed_power(LOGARITHM, 0)),
    "SQRT": OpSpec(_kernels(2, 2, None), powers=fixed_power(0.5, 0)),
    "RSQRT": OpSpec(_kernels(2, 3, None), powers=fixed_power(-0.5, 0)),
    # Outputs that the kernel fixes.
    "SOFTMAX": OpSpec(
        _bounded(
            _fixed(_kernels(2, 3, least_input_scale=2**-25), 1 / 256, -128),
            last_axis_terms,
            int16=2**15,
        ),
        activation=True,
        sums_to_one=True,
        exponential=True,
        filler_limit=fillers.exponential_limit,
        overwrites_input=True,
    ),
    "LOG_SOFTMAX": OpSpec(
        _fixed(_kernels(2, None, least_input_scale=2**-25), 16 / 256, 127), exponential=True
    ),
    "LOGISTIC": _sigmoid(1 / 256, -128, exponential=True),
    "TANH": _sigmoid(1 / 128, 0),
    "L2_NORMALIZATION": OpSpec(
        _bounded(_fixed(_kernels(2, None), 1 / 128, 0), last_axis_terms, int8=255**2, uint8=255**2)
    ),
    # Pools, and operators that move values.
    "AVERAGE_POOL_2D": OpSpec(_sums(_kernels(2, 3)), same_scale=True),
    "MAX_POOL_2D": _moves(2, 3, filler_limit=fillers.maximum_limit),
    "REDUCE_MAX": _moves(2, 3, filler_limit=fillers.maximum_limit),
    "REDUCE_MIN": _moves(2, 3, filler_limit=fillers.minimum_limit),
    "MAXIMUM": _moves(2, 4, activations=(0, 1), filler_limit=fillers.maximum_limit),
    "MINIMUM": _moves(2, 4, activations=(0, 1), filler_limit=fillers.minimum_limit),
    "TOPK_V2": _moves(2, 3, filler_limit=fillers.maximum_limit),
    "RESHAPE": _moves(1, 1, shares_memory=True),
    "SQUEEZE": _moves(1, 1, shares_memory=True),
    "EXPAND_DIMS": _moves(1, 1, shares_memory=True),
    "TRANSPOSE": _moves(2, 5),
    "BROADCAST_TO": _moves(3, 3, 2),
    "REVERSE_V2": _moves(3, 1),
    "TILE": _moves(3, 1),
    "SLICE": _moves(2, 4, cuts=True),
    "STRIDED_SLICE": _moves(2, 1, cuts=True),
    "SPLIT": _moves(2, 4, activations=(1,), cuts=True),
    "SPLIT_V": _moves(2, 1, cuts=True),
    "UNPACK": _moves(2, 4, 2, cuts=True),
    "PACK": _moves(2, 3, activations=None),
    "CONCATENATION": _moves(2, 3, activations=None),
    "PAD": _moves(2, 3),
    "PADV2": _moves(2, 3, activations=(0, 2)),
    "MIRROR_PAD": _moves(2, 3),
    "FILL": _moves(3, 3, activations=(1,)),
    "GATHER": _moves(2, 4, table=True, weight_axis=0, cuts=True),
    "GATHER_ND": _moves(1, 3),
    "SCATTER_ND": _moves(1, None, None, activations=(1,), zero_centred=True),
    "SELECT": _moves(2, 1, activations=(1, 2)),
    "SELECT_V2": _moves(1, 1, activations=(1, 2)),
    "DYNAMIC_UPDATE_SLICE": _moves(1, 4, None, activations=(0, 1), overwrites_input=True),
    "RESIZE_BILINEAR": _moves(2, 4),
    "RESIZE_NEAREST_NEIGHBOR": _moves(2, 4),
    "SPACE_TO_BATCH_ND": _moves(2, 4),
    "BATCH_TO_SPACE_ND": _moves(2, 4),
    "SPACE_TO_DEPTH": _moves(2, None),
    "DEPTH_TO_SPACE": _moves(2, None),
    # Reals in, flags or indices out.
    "EQUAL": _compares(5),
    "NOT_EQUAL": _compares(4),
    "GREATER": _compares(1),
    "GREATER_EQUAL": _compares(3),
    "LESS": _compares(3),
    "LESS_EQUAL": _compares(1),
    "ARG_MAX": OpSpec(_kernels(2, None), filler_limit=fillers.maximum_limit),
    "ARG_MIN": OpSpec(_kernels(2, None), filler_limit=fillers.minimum_limit),
    "WHERE": OpSpec(_kernels(2, None, None), zero_centred=True),
    "SHAPE": OpSpec(_kernels(1, 1), takes_any_type=True),
    "RANK": OpSpec(_kernels(1, 1), takes_any_type=True),
    "QUANTIZE": OpSpec(_kernels(1, 2), takes_any_type=True),
    # Always float. Integer DIV fails when a divisor rounds to 0, which depends on the data.
    "DIV": OpSpec(activations=(0, 1), scales=True, powers=fixed_power(-1, 1)),
    "POW": OpSpec(activations=(0, 1), powers=pow_powers),
    "SQUARE": OpSpec(powers=fixed_power(2, 0)),
    "CAST": OpSpec(jumps=True),
}

_NO_ROW = OpSpec(activations=None)


@lru_cache(maxsize=1 << 15)  # A plan asks a dozen times for each operator.
def spec_for(operator: Operator) -> OpSpec:
    spec = OPERATORS.get(operator.kind, _NO_ROW)
    variant = spec.variant(operator) if spec.variant else None
    return variant or spec


def moved_from(graph: Graph, id: TensorId) -> TensorId | None:
    """The one tensor whose values a tensor holds, if its writer only moves or picks them."""
    if (writer := graph.writers.get(id)) is None or not (spec := spec_for(writer)).same_scale:
        return None
    slots = spec.activation_slots(writer)
    return writer.inputs[slots[0]] if len(slots) == 1 else None
