"""What the folding methods need to know about an operator's operands."""

from quantlens.blocks import Block
from quantlens.graph import Graph, Operator, Tensor, TensorId, Use
from quantlens.ops.linear import as_linear, can_shift_bias
from quantlens.ops.sharing import shared_weights

ACTIVATION = "fusedActivationFunction"


def width_of(graph: Graph, id: TensorId | None) -> int:
    """The length of a tensor's last axis: -1 if that is free, and 0 for a scalar."""
    return (graph.tensors[str(id)].free_shape or (0,))[-1]


def is_plain_constant(tensor: Tensor) -> bool:
    return tensor.is_float and tensor.has_values and not tensor.is_variable


def is_tied(graph: Graph, operator: Operator) -> bool:
    """Whether both a lookup and a layer read its weights."""
    return len({each.is_lookup for each in shared_weights(graph).get(operator.id, ())}) > 1


def is_dense(graph: Graph, operator: Operator) -> bool:
    """A FULLY_CONNECTED from channels to channels, whose weights and bias may be changed."""
    if operator.kind != "FULLY_CONNECTED" or operator.option("weightsFormat"):
        return False
    linear = as_linear(operator, graph)
    if not linear or not can_shift_bias(operator, graph) or graph.is_in_composite(operator):
        return False
    widths = width_of(graph, operator.outputs[0]), width_of(graph, operator.inputs[0])
    bias = graph.tensors.get(str(operator.input(2)))
    has_whole_bias = not bias or bias.shape == linear.shape[:1]
    return widths == linear.shape and has_whole_bias and not is_tied(graph, operator)


def dense_reader(graph: Graph, use: Use) -> Operator | None:
    reader = graph.operators.get(use.reader)
    return reader if reader and use.slot == 0 and is_dense(graph, reader) else None


def channel_constant(graph: Graph, operator: Operator) -> tuple[Use, TensorId] | None:
    """Of an ADD or a MUL by one constant for each channel: that constant, and the other operand."""
    if operator.kind not in ("ADD", "MUL") or operator.option(ACTIVATION):
        return None
    width = width_of(graph, operator.outputs[0])
    for use in operator.uses():
        own, other = graph.tensors[use.tensor], graph.operand(operator, 1 - use.slot)
        is_vector = is_plain_constant(own) and own.size == width_of(graph, own.id) == width
        if is_vector and not other.data and width_of(graph, other.id) == width:
            return use, other.id
    return None


def arithmetic_of(graph: Graph, norm: Block) -> list[Operator] | None:
    """A norm's basic operators. None for a composite with more in it than a gain and an offset."""
    operators = [graph.operators[id] for id in norm.operators]
    if not norm.is_composite:
        return operators
    inner = graph.subgraphs[operators[0].callees[0]]
    kinds = {norm.gain: "MUL", norm.offset: "ADD"}
    operands = zip(operators[0].inputs, inner.inputs, strict=False)
    are_plain = all(
        [each.kind for each in graph.readers(own)] == [kinds[id]]
        for id, own in operands
        if id in kinds
    )
    has_vectors = any(
        each.data and "float" in each.dtype and each.size > 1 for each in inner.tensors.values()
    )
    return list(inner.operators) if are_plain and not has_vectors else None
