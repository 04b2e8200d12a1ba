"""The part of `remove_redundant` that knows which operators hand on their input unchanged."""

from collections.abc import Callable, Mapping

from quantlens.graph import Graph, Operator, TensorId
from quantlens.graph.weights import constant_range
from quantlens.passes.layout.permutations import is_identity
from quantlens.passes.layout.region import transposition
from quantlens.passes.operands import ACTIVATION, FREE, integers, is_plain, sizes, with_constant

_NEUTRAL = {"ADD": 0, "SUB": 0, "MUL": 1, "DIV": 1}
_MOST_VALUES_READ = 4096  # Opening a model should not read its large constants.


def unchanged_input(graph: Graph, operator: Operator) -> TensorId | None:
    """The input that the operator's result always equals, if there is one."""
    if len(operator.outputs) != 1 or operator.option(ACTIVATION):
        return None
    if operator.kind in _NEUTRAL:
        input = _beside_neutral(graph, operator)
    elif operator.kind in _TESTS and _TESTS[operator.kind](graph, operator):
        input = operator.inputs[0]
    else:
        return None
    return input if is_plain(graph, input) and is_plain(graph, operator.outputs[0]) else None


def _beside_neutral(graph: Graph, operator: Operator) -> TensorId | None:
    if not (operands := with_constant(graph, operator)):
        return None
    input, constant = operands
    shape = sizes(graph, input)
    if operator.kind in ("SUB", "DIV") and input != operator.inputs[0]:
        return None
    if constant.size > _MOST_VALUES_READ or len(constant.shape) > len(graph.tensors[input].shape):
        return None
    pairs = zip(constant.shape[::-1], shape[::-1], strict=False)
    broadcasts = any(size not in (1, own) for size, own in pairs)
    is_neutral = not broadcasts and set(constant_range(constant)) == {_NEUTRAL[operator.kind]}
    return input if is_neutral else None


def _keeps_shape(graph: Graph, operator: Operator, most_free: int = 0) -> bool:
    before, after = str(operator.inputs[0]), operator.outputs[0]
    shape = sizes(graph, before)
    is_known = bool(graph.tensors[after].shape) and shape.count(FREE) <= most_free
    return is_known and shape == sizes(graph, after)


def _reshapes_to_itself(graph: Graph, operator: Operator) -> bool:
    # A RESHAPE keeps the number of elements, so a single free size must stay as it is.
    return _keeps_shape(graph, operator, most_free=1) and sizes(graph, operator.outputs[0]) != (
        FREE,
    )


def _pads_nothing(graph: Graph, operator: Operator) -> bool:
    amounts = integers(graph, operator.input(1))
    return amounts is not None and not amounts.any()


def _takes_all_in_order(graph: Graph, operator: Operator) -> bool:
    strides = integers(graph, operator.input(3))
    return strides is not None and bool((strides > 0).all()) and _keeps_shape(graph, operator)


def _keeps_order(graph: Graph, operator: Operator) -> bool:
    order = transposition(graph, operator)
    return order is not None and is_identity(order)


def _pools_one_pixel(graph: Graph, operator: Operator) -> bool:
    names = "filterWidth", "filterHeight", "strideW", "strideH"
    return all(operator.option(name) == 1 for name in names)


_TESTS: Mapping[str, Callable[[Graph, Operator], bool]] = {
    **dict.fromkeys(("SLICE", "TILE", "BROADCAST_TO"), _keeps_shape),
    **dict.fromkeys(("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"), _keeps_shape),
    **dict.fromkeys(("RESHAPE", "SQUEEZE"), _reshapes_to_itself),
    **dict.fromkeys(("PAD", "PADV2", "MIRROR_PAD"), _pads_nothing),
    **dict.fromkeys(("AVERAGE_POOL_2D", "MAX_POOL_2D"), _pools_one_pixel),
    "STRIDED_SLICE": _takes_all_in_order,
    "TRANSPOSE": _keeps_order,
    "CONCATENATION": lambda graph, operator: len(operator.inputs) == 1,
    "CAST": lambda graph, operator: True,  # Both sides are float.
}
