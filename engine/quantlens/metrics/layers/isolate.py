"""Cutting a quantized model apart, so that each operator can be given the float model's inputs.

Every tensor that has a twin in the float model is cut: its readers get a new input in its place,
and its writer's result becomes an output. One run of that model then runs every operator alone.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from quantlens.graph import Graph, Operator, Subgraph, Tensor, TensorId
from quantlens.graph.conversions import CONVERSIONS, origin
from quantlens.graph.encoding import NUMPY_TYPES
from quantlens.runtime import Scratch


@dataclass(frozen=True, eq=False)
class Isolated:
    """One subgraph, cut apart."""

    path: Path
    inputs: tuple[TensorId, ...]  # The reference's tensors to feed it.
    outputs: tuple[TensorId, ...]  # Its own tensors.


def isolate(
    graph: Graph, twins: Mapping[TensorId, TensorId], scratch: Scratch
) -> Iterator[Isolated]:
    """`twins` leads from the graph's tensors to the reference's."""
    for subgraph in graph.subgraphs:
        feeds: dict[TensorId, Tensor] = {}
        operators = _needed(graph, list(_cut(graph, subgraph, twins, feeds)), twins)
        read = {id for operator in operators for id in operator.inputs}
        sources = {
            feed.id: twins[origin(graph, id)] for id, feed in feeds.items() if feed.id in read
        }
        outputs = tuple(
            id for op in operators for id in op.outputs if _is_compared(graph, id, twins)
        )
        if sources and outputs:
            part = subgraph.rewritten(
                operators, feeds.values(), inputs=tuple(sources), outputs=outputs, index=0
            )
            used = part.referenced()
            part = replace(
                part, tensors={id: each for id, each in part.tensors.items() if id in used}
            )
            model = graph.running_only(part)
            yield Isolated(scratch.runnable(model), tuple(sources.values()), outputs)


def _is_compared(graph: Graph, id: TensorId, twins: Mapping[TensorId, TensorId]) -> bool:
    tensor = graph.tensors[id]
    return id in twins and not tensor.is_variable and (tensor.is_float or tensor.is_quantized)


def _cut(
    graph: Graph,
    subgraph: Subgraph,
    twins: Mapping[TensorId, TensorId],
    feeds: dict[TensorId, Tensor],
) -> Iterator[Operator]:
    """The operators that can run without control flow, reading from `feeds` where they can."""
    at_hand = {id for id, tensor in subgraph.tensors.items() if tensor.data or tensor.is_variable}

    def source(id: TensorId) -> TensorId | None:
        tensor = graph.tensors[id]
        if origin(graph, id) not in twins or tensor.is_variable:
            return id if id in at_hand else None
        # Shapes and axes stay connected, or kernels could not know their sizes in advance.
        if id in at_hand and not (tensor.is_float or tensor.is_quantized):
            return id
        return feeds.setdefault(id, replace(tensor, id=f"{id}/fed")).id

    for operator in subgraph.operators:
        inputs = tuple(id and source(id) for id in operator.inputs)
        complete = all(new or not old for old, new in zip(operator.inputs, inputs, strict=True))
        plain = all(graph.tensors[id].dtype in NUMPY_TYPES for id in operator.outputs)
        if complete and plain and not operator.callees:
            at_hand.update(operator.outputs)
            yield replace(operator, inputs=inputs)


def _needed(
    graph: Graph, operators: list[Operator], twins: Mapping[TensorId, TensorId]
) -> list[Operator]:
    wanted: set[TensorId | None] = set()
    kept = []
    for operator in reversed(operators):
        compared = operator.kind not in CONVERSIONS and any(
            _is_compared(graph, id, twins) for id in operator.outputs
        )
        if compared or not wanted.isdisjoint(operator.outputs):
            wanted.update(operator.inputs)
            kept.append(operator)
    return kept[::-1]
