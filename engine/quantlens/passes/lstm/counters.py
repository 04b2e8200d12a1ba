"""Running a loop's integer arithmetic ahead of time, to learn what each turn reads and writes."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from quantlens.graph import Array, Graph, Operator, Subgraph, TensorId
from quantlens.passes.lstm.cuts import constant_indices

Known = Mapping[TensorId, Array]

_ARITHMETIC: Mapping[str, Callable[..., Array]] = {
    "ADD": np.add,
    "SUB": np.subtract,
    "MUL": np.multiply,
    "MINIMUM": np.minimum,
    "MAXIMUM": np.maximum,
    "LESS": np.less,
    "LESS_EQUAL": np.less_equal,
    "GREATER": np.greater,
    "GREATER_EQUAL": np.greater_equal,
    "NOT_EQUAL": np.not_equal,
    "LOGICAL_AND": np.logical_and,
    # Counters and indices are scalars or vectors, so all are held flat.
    "RESHAPE": lambda value, *shape: value,
    "EXPAND_DIMS": lambda value, axis: value,
    "SQUEEZE": lambda value: value,
    "PACK": lambda *parts: np.concatenate(parts),
    "CONCATENATION": lambda *parts: np.concatenate(parts),
}


def turns(graph: Graph, loop: Operator, most: int) -> list[Known] | None:
    """The body's integers in each turn; None if their number depends on data, or is over `most`."""
    condition, body = (graph.subgraphs[index] for index in loop.callees)
    carried = [_vector(graph, str(id)) for id in loop.inputs]
    constants = {
        subgraph: {
            id: values for id in subgraph.tensors if (values := _vector(graph, id)) is not None
        }
        for subgraph in (condition, body)
    }
    found: list[Known] = []
    while len(found) <= most:
        goes_on = _run(condition, constants[condition], carried).get(condition.outputs[0])
        if goes_on is None:
            return None
        if not goes_on.all():
            return found
        found.append(_run(body, constants[body], carried))
        carried = [found[-1].get(id) for id in body.outputs]
    return None


def _vector(graph: Graph, id: TensorId) -> Array | None:
    tensor = graph.tensors[id]
    plain = len(tensor.shape) < 2 and not tensor.is_quantized
    values = constant_indices(graph, id) if plain else None
    return None if values is None else values.reshape(-1)


def _run(subgraph: Subgraph, constants: Known, arguments: Sequence[Array | None]) -> Known:
    given = zip(subgraph.inputs, arguments, strict=False)
    known = {**constants, **{id: value for id, value in given if value is not None}}
    for operator in subgraph.operators:
        if (
            operator.kind in _ARITHMETIC
            and all(id in known for id in operator.inputs)
            and not operator.option("fusedActivationFunction")
            and len(subgraph.tensors[operator.outputs[0]].shape) < 2
        ):
            operands = (known[str(id)] for id in operator.inputs)
            known[operator.outputs[0]] = _ARITHMETIC[operator.kind](*operands)
    return known
