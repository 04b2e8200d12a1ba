"""Adding up a cost over one call of a model, through its loops and branches."""

from collections.abc import Callable
from functools import cache

from quantlens.graph import Graph, Operator, TensorId
from quantlens.ops.arithmetic import products
from quantlens.ops.control_flow import callees

_DENSE = ("FULLY_CONNECTED", "BATCH_MATMUL")
_LEAST_DENSE = 2e6  # Fewer products take microseconds on any kernel.


def multiply_accumulates(graph: Graph) -> int:
    """Of the convolutions and matrix products in one call of the first subgraph."""
    return int(total_cost(graph, 0, lambda operator: products(operator, graph)))


def is_mostly_dense(graph: Graph) -> bool:
    """Whether its work is mostly matrix products, as a transformer's is, and enough to matter."""

    def dense_products(operator: Operator) -> int:
        return products(operator, graph) if operator.kind in _DENSE else 0

    dense = total_cost(graph, 0, dense_products)
    return dense >= _LEAST_DENSE and 2 * dense > multiply_accumulates(graph)


def total_cost(graph: Graph, subgraph: int, cost: Callable[[Operator], float]) -> float:
    return sum(map(cost_with_callees(graph, cost), graph.subgraphs[subgraph].operators))


def cost_with_callees(
    graph: Graph, cost: Callable[[Operator], float]
) -> Callable[[Operator], float]:
    """A branch counts at its dearer side, and a loop once for each iteration."""

    @cache
    def of_subgraph(index: int) -> float:
        return sum(cost(each) + of_callees(each) for each in graph.subgraphs[index].operators)

    def of_callees(operator: Operator) -> float:
        if not operator.callees or operator.kind == "CALL_ONCE":
            return 0
        costs = map(of_subgraph, operator.callees)
        return _iterations(graph, operator) * sum(costs) if operator.kind == "WHILE" else max(costs)

    return lambda operator: cost(operator) + of_callees(operator)


def _iterations(graph: Graph, loop: Operator) -> int:
    """Converters count from one constant to another in steps of 1. Any other loop counts once."""
    condition = callees(graph, loop)[0]
    given = dict(zip(condition.inputs, loop.inputs, strict=False))

    def start_value(id: TensorId | None) -> int | None:
        tensor = graph.tensors.get(str(given.get(str(id), id)))
        if tensor and tensor.has_values and tensor.size == 1 and tensor.dtype in ("int32", "int64"):
            return int(tensor.values().item())
        return None

    tests = (map(start_value, each.inputs) for each in condition.operators if each.kind == "LESS")
    counts = (end - start for start, end in tests if start is not None and end is not None)
    return max(min(counts, default=1), 0)
