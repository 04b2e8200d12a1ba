"""The part of `fold_constants` that stores the weights which a model works out from constants.

Converters leave a filter behind a TRANSPOSE or a RESHAPE, or multiplied by a constant. To the
planner that is an activation, with one scale and 8 bits whatever the recipe asks for.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from quantlens.graph import Array, ComputedConstant, Graph, Operator, Tensor, TensorId
from quantlens.graph.encoding import stored_size
from quantlens.ops import spec_for

# Takes the operator, its output's shape and its inputs' values.
_Compute = Callable[..., Array]


def _reshape(operator: Operator, shape: tuple[int, ...], values: Array, *_: Array) -> Array:
    return values.reshape(shape)


def _on_operands(function: Callable[..., Array]) -> _Compute:
    return lambda operator, shape, *operands: function(*operands)


def _reverse(values: Array, axes: Array) -> Array:
    return np.flip(values, tuple(axes.flat))


def _slice(
    operator: Operator, shape: tuple[int, ...], values: Array, starts: Array, _: Array
) -> Array:
    return values[tuple(map(slice, starts, starts + shape))]


def _strided_slice(
    operator: Operator, shape: tuple[int, ...], values: Array, *bounds: Array
) -> Array:
    def along(axis: int, start: int, end: int, stride: int) -> int | slice:
        def is_set(mask: str) -> bool:
            return bool(operator.option(mask) >> axis & 1)

        if is_set("shrinkAxisMask"):
            return start
        return slice(
            None if is_set("beginMask") else start, None if is_set("endMask") else end, stride
        )

    return values[tuple(along(axis, *each) for axis, each in enumerate(zip(*bounds, strict=True)))]


_COMPUTE: Mapping[str, _Compute] = {
    **dict.fromkeys(("RESHAPE", "SQUEEZE", "EXPAND_DIMS", "CAST"), _reshape),
    "TRANSPOSE": _on_operands(np.transpose),
    "REVERSE_V2": _on_operands(_reverse),
    "PAD": _on_operands(np.pad),
    "TILE": _on_operands(np.tile),
    "CONCATENATION": lambda operator, shape, *parts: np.concatenate(parts, operator.option("axis")),
    "PACK": lambda operator, shape, *parts: np.stack(parts, operator.option("axis")),
    "SLICE": _slice,
    "STRIDED_SLICE": _strided_slice,
    "ADD": _on_operands(np.add),
    "SUB": _on_operands(np.subtract),
    "MUL": _on_operands(np.multiply),
    "DIV": _on_operands(np.divide),
    "NEG": _on_operands(np.negative),
}
_UNHANDLED_OPTIONS = ("fusedActivationFunction", "ellipsisMask", "newAxisMask", "offset")


def wanted_as_constants(graph: Graph) -> set[TensorId]:
    """The weights and biases that operators compute, and what those are computed from."""
    wanted: set[TensorId] = set()
    for operator in reversed(list(graph.operators.values())):
        spec = spec_for(operator)
        slots = (
            *spec.weights,
            *spec.biases,
            *(spec.activation_slots(operator)[:1] if spec.table else ()),
        )
        wanted.update(filter(None, map(operator.input, slots)))
        if operator.kind in _COMPUTE and not wanted.isdisjoint(operator.outputs):
            wanted.update(filter(None, operator.inputs))
    return wanted


def computed(operator: Operator, operands: list[Tensor], output: Tensor) -> Tensor | None:
    """The output as a constant, if the operator is one of these and reads only plain constants."""
    is_plain = all(
        each.has_values and not each.is_quantized and not each.is_variable for each in operands
    )
    is_handled = operator.kind in _COMPUTE and not any(map(operator.option, _UNHANDLED_OPTIONS))
    if not (is_plain and is_handled and output.is_float and not output.is_variable and output.size):
        return None

    def values(of: Callable[[Tensor], Array]) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray(
                _COMPUTE[operator.kind](operator, output.shape, *map(of, operands)), np.float32
            )

    try:  # Check the shape with dummy weights first: if it is wrong, the operator is left alone.
        if values(_stand_in).shape != output.shape:
            return None
    except (ValueError, IndexError, TypeError, MemoryError):
        return None
    data = ComputedConstant(stored_size("float32", output.size), lambda: [values(Tensor.values)])
    return replace(output, data=data, shape_signature=None)


def _stand_in(tensor: Tensor) -> Array:
    return (
        np.broadcast_to(np.float32(1), tensor.shape) if "float" in tensor.dtype else tensor.values()
    )
