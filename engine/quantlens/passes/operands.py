"""What the cleaning passes ask about operands, and the constants that they make."""

from collections.abc import Callable, Iterator, Sequence
from weakref import WeakKeyDictionary

import numpy as np

from quantlens.graph import Array, ComputedConstant, Graph, Operator, Table, Tensor, TensorId
from quantlens.graph.encoding import stored_size

FREE = -1
SAME, VALID = 0, 1
ACTIVATION = "fusedActivationFunction"

# The shapes of their results depend on values, so the file may hold a placeholder.
_SHAPED_BY_DATA = frozenset(
    {"CUSTOM", "WHERE", "UNIQUE", "NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5"}
    | {"READ_VARIABLE", "WHILE", "IF"}
)
# Their computed integers are indices, which do not set the shape of the result.
_LOOKUPS = frozenset({"GATHER", "GATHER_ND", "EMBEDDING_LOOKUP", "CAST", "DYNAMIC_UPDATE_SLICE"})

_UNSURE: WeakKeyDictionary[Graph, set[TensorId]] = WeakKeyDictionary()
_OVERWRITTEN: WeakKeyDictionary[Graph, set[TensorId | None]] = WeakKeyDictionary()


def of_kind(graph: Graph, *kinds: str) -> Iterator[Operator]:
    """The operators of these kinds whose first result is an ordinary float tensor."""
    for operator in graph.operators.values():
        if operator.kind in kinds and operator.outputs and is_plain(graph, operator.outputs[0]):
            yield operator


def is_plain(graph: Graph, id: TensorId | None) -> bool:
    """Whether it is a float activation that holds one value for the whole run."""
    if id is None:
        return False
    tensor = graph.tensors[id]
    if not tensor.is_float or tensor.is_variable or graph.stored_form(id).data:
        return False
    if graph not in _OVERWRITTEN:  # The basic kernel of LSTM writes over its state inputs.
        basic = (each for each in graph.operators.values() if each.option("kernelType"))
        _OVERWRITTEN[graph] = {input for each in basic for input in each.inputs}
    return id not in _OVERWRITTEN[graph]


def is_output(graph: Graph, id: TensorId) -> bool:
    # A subgraph's outputs come last among the uses of a tensor.
    return any(use.reader not in graph.operators for use in graph.uses(id)[-1:])


def private_writer(graph: Graph, id: TensorId | None) -> Operator | None:
    """The writer of a float activation that is read in just one place."""
    if id is None or len(graph.uses(id)) != 1 or not is_plain(graph, id):
        return None
    return graph.writers.get(id)


def keeps_stored_range(graph: Graph, old: TensorId, heir: TensorId) -> bool:
    """False if removing `old` would leave an operator without the range that the model stores."""
    return not graph.tensors[old].stored_range or bool(graph.tensors[heir].stored_range)


def float_constant(graph: Graph, id: TensorId | None) -> Tensor | None:
    tensor = graph.tensors[id] if id else None
    if tensor and tensor.is_float and tensor.has_values and tensor.size and not tensor.is_variable:
        return tensor
    return None


def with_constant(graph: Graph, operator: Operator) -> tuple[TensorId, Tensor] | None:
    """The activation and the constant that a binary operator reads, in either order."""
    for first, second in (0, 1), (1, 0):
        constant = float_constant(graph, operator.input(second))
        if constant and is_plain(graph, operator.input(first)):
            return str(operator.inputs[first]), constant
    return None


def integers(graph: Graph, id: TensorId | None) -> Array | None:
    """The values of a constant that holds axes, sizes or indices."""
    tensor = graph.tensors[id] if id else None
    is_index = tensor and tensor.dtype in ("int32", "int64") and tensor.has_values
    if not tensor or not tensor.data or not is_index:
        return None
    return tensor.data.memo(("values", tensor.dtype, tensor.shape), tensor.values)


def sizes(graph: Graph, id: TensorId | None) -> tuple[int, ...]:
    """A tensor's shape, with FREE for each size that may differ when the model runs."""
    if graph not in _UNSURE:
        _UNSURE[graph] = _unsure_shapes(graph)
    shape = graph.tensors[str(id)].free_shape
    return (FREE,) * max(len(shape), 1) if id in _UNSURE[graph] else shape


def _unsure_shapes(graph: Graph) -> set[TensorId]:
    """The tensors whose stored shape may be a placeholder that is not marked as free."""
    called = [each for each in graph.subgraphs if each not in graph.entries]
    unsure = {id for subgraph in called for id in subgraph.inputs}
    for operator in graph.operators.values():
        inputs = [graph.tensors[id] for id in operator.inputs if id]
        computed = [each for each in inputs if not each.data]
        reads_sizes = operator.kind not in _LOOKUPS and any(
            each.dtype in ("int32", "int64") for each in computed
        )
        if (
            reads_sizes
            or operator.kind in _SHAPED_BY_DATA
            or not unsure.isdisjoint(operator.inputs)
        ):
            unsure.update(operator.outputs)
        elif any(FREE in each.free_shape for each in computed):
            unsure.update(id for id in operator.outputs if FREE not in graph.tensors[id].free_shape)
    return unsure


def index_constant(owner: Tensor, label: str, values: Sequence[int] | Array) -> Tensor:
    stored = values if isinstance(values, np.ndarray) else np.array(values, np.int32)
    return Tensor.constant(f"{owner.id}/{label}", f"{owner.name}/{label}", stored)


def derived_constant(
    source: Tensor, label: str, shape: Sequence[int], values: Callable[[], Array]
) -> Tensor:
    """A float constant that is worked out each time it is read, so that it holds no memory."""
    data = ComputedConstant(
        stored_size("float32", int(np.prod(shape))), lambda: [np.asarray(values(), np.float32)]
    )
    id, name = f"{source.id}/{label}", f"{source.name}/{label}"
    return Tensor(id, name, "float32", tuple(shape), data=data)


def as_kind(
    old: Operator, kind: str, inputs: Sequence[TensorId], options: Table | None = None
) -> Operator:
    """An operator of another kind that writes the old one's results."""
    return Operator(f"{old.id}/{kind.lower()}", kind, tuple(inputs), old.outputs, options)
