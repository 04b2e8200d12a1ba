"""How each kind of operator computes the same values from tensors whose axes are permuted."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from quantlens.graph import Array, Graph, Operator, Table, Tensor, TensorId
from quantlens.passes.layout.permutations import (
    Order,
    across_reshape,
    inverse,
    is_identity,
    label,
    permuted,
)
from quantlens.passes.operands import (
    derived_constant,
    float_constant,
    index_constant,
    integers,
    is_plain,
    sizes,
)

_MOST_AXES = 5  # The kernels of TRANSPOSE, PAD and the slices take no more.


@dataclass(frozen=True)
class Permuted:
    """An operator as it is once the axes of some of its activations are permuted."""

    orders: Mapping[TensorId, Order]
    constants: Mapping[int, Tensor] = field(default_factory=dict)  # New operands, by slot.
    options: Mapping[str, object] = field(default_factory=dict)

    def applied(self, old: Operator, ids: Mapping[TensorId, TensorId]) -> Operator:
        def now(id: TensorId) -> TensorId:
            return ids[id] if id in self.orders else id

        inputs = [id and now(id) for id in old.inputs]
        inputs += [None] * (max(self.constants, default=0) + 1 - len(inputs))
        for slot, constant in self.constants.items():
            inputs[slot] = constant.id
        new = replace(old, inputs=tuple(inputs), outputs=tuple(map(now, old.outputs)))
        return new.with_options(Table(old.options.name, self.options)) if old.options else new


# Takes the operator, one of its activations, and the order that this one is to have.
_Rule = Callable[[Graph, Operator, TensorId, Order], Permuted | None]


def permute(graph: Graph, operator: Operator, id: TensorId, order: Order) -> Permuted | None:
    """None if the operator needs this tensor's axes as they are."""
    rule = _RULES.get(operator.kind)
    result = rule and rule(graph, operator, id, order)
    if not result or id not in result.orders or (result.options and not operator.options):
        return None
    fits = all(can_permute(graph, *each) for each in result.orders.items())
    return result if fits else None


def can_permute(graph: Graph, id: TensorId, order: Order) -> bool:
    return len(graph.tensors[id].shape) == len(order) <= _MOST_AXES and is_plain(graph, id)


def _alike(operator: Operator, order: Order, slot: int = 0) -> dict[TensorId, Order]:
    return dict.fromkeys((str(operator.input(slot)), *operator.outputs), order)


def _elementwise(graph: Graph, operator: Operator, id: TensorId, order: Order) -> Permuted | None:
    orders, constants = dict.fromkeys(operator.outputs, order), {}
    for slot, operand in enumerate(map(str, operator.inputs)):
        is_stored = graph.stored_form(operand).data is not None
        is_number = is_stored and graph.tensors[operand].size == 1
        if is_number and operator.kind != "CONCATENATION":
            continue
        if not is_stored:
            orders[operand] = order
        elif (constant := float_constant(graph, operand)) and len(constant.shape) <= len(order):
            constants[slot] = _permuted_constant(constant, order)
        else:
            return None
    return Permuted(orders, constants)


def _permuted_constant(constant: Tensor, order: Order) -> Tensor:
    padded = (1,) * (len(order) - len(constant.shape)) + constant.shape
    shape = permuted(padded, order)
    while len(shape) > len(constant.shape) and shape[0] == 1:
        shape = shape[1:]
    return derived_constant(
        constant, label(order), shape, lambda: constant.values().reshape(padded).transpose(order)
    )


def _concatenation(graph: Graph, operator: Operator, id: TensorId, order: Order) -> Permuted | None:
    parts = _elementwise(graph, operator, id, order)
    axis = order.index(operator.option("axis") % len(order))
    return parts and replace(parts, options={"axis": axis})


def _along_last_axis(
    graph: Graph, operator: Operator, id: TensorId, order: Order
) -> Permuted | None:
    return Permuted(_alike(operator, order)) if order[-1] == len(order) - 1 else None


def _gather(graph: Graph, operator: Operator, id: TensorId, order: Order) -> Permuted | None:
    if operator.option("batchDims") or len(graph.tensors[str(operator.input(1))].shape) != 1:
        return None
    axis = order.index(operator.option("axis") % len(order))
    return Permuted(_alike(operator, order), options={"axis": axis})


def _changed_indices(
    graph: Graph, operator: Operator, slot: int, name: str, values: Array
) -> dict[int, Tensor]:
    return {slot: index_constant(graph.tensors[str(operator.inputs[slot])], name, values)}


def _with_rows(*slots: int) -> _Rule:
    """For operators whose operands in these slots have one row for each axis."""

    def rule(graph: Graph, operator: Operator, id: TensorId, order: Order) -> Permuted | None:
        constants: dict[int, Tensor] = {}
        for slot in slots:
            rows = integers(graph, operator.input(slot))
            if rows is None or rows.shape[:1] != (len(order),):
                return None
            constants |= _changed_indices(graph, operator, slot, label(order), rows[list(order)])
        return Permuted(_alike(operator, order), constants)

    return rule


def _strided_slice(graph: Graph, operator: Operator, id: TensorId, order: Order) -> Permuted | None:
    if any(map(operator.option, ("ellipsisMask", "newAxisMask", "shrinkAxisMask"))):
        return None
    masks = {
        name: sum((operator.option(name) >> old & 1) << new for new, old in enumerate(order))
        for name in ("beginMask", "endMask")
        if operator.option(name)
    }
    bounds = _with_rows(1, 2, 3)(graph, operator, id, order)
    return bounds and replace(bounds, options=masks)


def _with_axes(axes_slot: int, data_slot: int = 0) -> _Rule:
    """For operators with an operand that lists axes."""

    def rule(graph: Graph, operator: Operator, id: TensorId, order: Order) -> Permuted | None:
        axes = integers(graph, operator.input(axes_slot))
        if axes is None:
            return None
        moved = np.sort(np.array(inverse(order), axes.dtype)[axes.ravel() % len(order)])
        name = f"in_{label(order)}"
        constants = _changed_indices(graph, operator, axes_slot, name, moved.reshape(axes.shape))
        return Permuted(_alike(operator, order, data_slot), constants)

    return rule


def _reduction(graph: Graph, operator: Operator, id: TensorId, order: Order) -> Permuted | None:
    reduced, axes = _with_axes(1)(graph, operator, id, order), integers(graph, operator.input(1))
    if not reduced or axes is None or operator.option("keepDims"):
        return reduced
    if id != operator.inputs[0]:
        return None
    kept = [axis for axis in order if axis not in axes % len(order)]
    remaining = tuple(sorted(kept).index(axis) for axis in kept)
    result = {} if is_identity(remaining) else {operator.outputs[0]: remaining}
    return replace(reduced, orders={id: order, **result})


def _reshape(graph: Graph, operator: Operator, id: TensorId, order: Order) -> Permuted | None:
    input, output = str(operator.inputs[0]), operator.outputs[0]
    other = output if id == input else input
    crossed = across_reshape(sizes(graph, id), order, sizes(graph, other))
    if crossed is None:
        return None
    orders = {id: order, other: crossed}
    shape = permuted(sizes(graph, output), orders[output])
    operand = index_constant(graph.tensors[output], f"shape_in_{label(orders[output])}", shape)
    options = {"newShape": np.array(shape, np.int32)} if operator.options else {}
    return Permuted(orders, {1: operand}, options)


ELEMENTWISE = (
    *("ABS", "CEIL", "COS", "ELU", "EXP", "FLOOR", "GELU", "HARD_SWISH", "LEAKY_RELU", "LOG"),
    *("LOGISTIC", "NEG", "RELU", "RELU6", "RELU_0_TO_1", "RELU_N1_TO_1", "ROUND", "RSQRT"),
    *("SIGN", "SIN", "SQRT", "SQUARE", "TANH", "ADD", "DIV", "MAXIMUM", "MINIMUM", "MUL", "POW"),
    *("PRELU", "SQUARED_DIFFERENCE", "SUB"),
)
_REDUCTIONS = ("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD", "ARG_MAX", "ARG_MIN")

_RULES: Mapping[str, _Rule] = {
    **dict.fromkeys(ELEMENTWISE, _elementwise),
    **dict.fromkeys(_REDUCTIONS, _reduction),
    **dict.fromkeys(("PAD", "PADV2", "MIRROR_PAD", "TILE"), _with_rows(1)),
    **dict.fromkeys(("SOFTMAX", "LOG_SOFTMAX", "L2_NORMALIZATION"), _along_last_axis),
    "CONCATENATION": _concatenation,
    "GATHER": _gather,
    "RESHAPE": _reshape,
    "SLICE": _with_rows(1, 2),
    "STRIDED_SLICE": _strided_slice,
    "SPLIT": _with_axes(0, data_slot=1),
    "SPLIT_V": _with_axes(2),
}
