"""The running order, which fusing has to change: a layer needs all of its input at once."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from heapq import heappop, heappush

from quantlens.graph import Graph, Operator, OperatorId, TensorId


def has_effects(graph: Graph, operator: Operator) -> bool:
    """Whether its place in the order can matter in ways that its tensors do not show."""
    tensors = (graph.tensors[id] for id in (*operator.inputs, *operator.outputs) if id)
    return bool(operator.custom_name or operator.callees or not operator.outputs) or any(
        tensor.is_variable or tensor.dtype == "resource" for tensor in tensors
    )


def in_running_order(graph: Graph, operators: Sequence[Operator]) -> Iterator[Operator]:
    """As given, but that each waits for its inputs. Those that `graph` lacks are new."""
    waiting, followers = [0] * len(operators), defaultdict(list)
    writers = {
        id: position
        for position, operator in enumerate(operators)
        for id in operator.outputs
        if id not in graph.tensors or not graph.tensors[id].is_variable
    }
    last_effect = None
    for position, operator in enumerate(operators):
        earlier = {writers[id] for id in operator.inputs if id in writers}
        if operator.id in graph.operators and has_effects(graph, operator):
            earlier.update(() if last_effect is None else (last_effect,))
            last_effect = position
        waiting[position] = len(earlier)
        for each in earlier:
            followers[each].append(position)

    ready = [position for position, count in enumerate(waiting) if not count]
    while ready:
        position = heappop(ready)
        yield operators[position]
        for follower in followers[position]:
            waiting[follower] -= 1
            if not waiting[follower]:
                heappush(ready, follower)
    assert not any(waiting)


def still_needed(
    graph: Graph,
    operators: Sequence[Operator],
    outputs: Collection[TensorId],
    replaced: Collection[OperatorId],
) -> list[Operator]:
    """Less those whose results the rewrite left unread."""
    read: set[TensorId | None] = set(outputs)
    kept = []
    for operator in reversed(operators):
        stays = operator.id not in replaced and _stays_unread(graph, operator)
        if stays or not read.isdisjoint(operator.outputs):
            kept.append(operator)
            read.update(operator.inputs)
    return kept[::-1]


def _stays_unread(graph: Graph, operator: Operator) -> bool:
    return operator.id in graph.operators and (
        has_effects(graph, operator) or not any(map(graph.uses, operator.outputs))
    )
