"""Recognising recurrent state that a model passes out and takes in again."""

from collections.abc import Collection, Iterator

from quantlens.graph import Graph, Operator, Subgraph, TensorId
from quantlens.metrics.tasks.evidence import REARRANGERS

_JOINS = frozenset({"CONCATENATION", "DYNAMIC_UPDATE_SLICE", "PACK"})
_MOVES = REARRANGERS | _JOINS | {"SLICE", "SPLIT", "SPLIT_V", "STRIDED_SLICE", "UNPACK"}


def find_state(graph: Graph) -> dict[TensorId, TensorId]:
    """For each input that is state, the output that feeds it.

    Equal shapes are not enough: the input must reach the output as the memory of a gated cell,
    as a variable of a loop, or as a buffer that new values are pushed into.
    """
    pairs: dict[TensorId, TensorId] = {}
    for entry in graph.entries:
        found = _state_of(graph, entry)
        if len(found) < len(entry.inputs):  # Something must be left to carry the samples.
            pairs |= found
    return pairs


def _state_of(graph: Graph, entry: Subgraph) -> dict[TensorId, TensorId]:
    pairs: dict[TensorId, TensorId] = {}
    memories = []

    def pair(input: TensorId, reached: Collection[TensorId]) -> bool:
        given = graph.tensors[input]
        matches = [
            id
            for id in entry.outputs
            if id in reached and id != input and id not in pairs.values()
            if (graph.tensors[id].shape, graph.tensors[id].dtype) == (given.shape, given.dtype)
        ]
        if matches:
            pairs[input] = matches[0]
        return bool(matches)

    for input in entry.inputs:
        if not (graph.tensors[input].is_float or graph.tensors[input].is_quantized):
            continue
        held = _after(graph, [input], _MOVES)
        updated = list(_gated_updates(graph, held))
        joined = [each.outputs[0] for each in _readers(graph, held) if each.kind in _JOINS]
        if pair(input, _after(graph, [*updated, *_loop_results(graph, held), *joined], _MOVES)):
            memories += updated
    # An LSTM's hidden state only feeds its gates, so it is found from the cell state.
    for memory in memories:
        squashed = _after(graph, [memory], REARRANGERS | {"TANH"}) - {memory}
        hidden = [each.outputs[0] for each in _readers(graph, squashed) if each.kind == "MUL"]
        reached = _after(graph, hidden, _MOVES)
        for input in _inputs_by_nearness(graph, memory, entry.inputs[1:]):
            if input not in pairs and pair(input, reached):
                break
    return pairs


def _readers(graph: Graph, tensors: Collection[TensorId]) -> list[Operator]:
    return [reader for id in sorted(tensors) for reader in graph.readers(id)]


def _after(graph: Graph, start: Collection[TensorId], kinds: Collection[str]) -> set[TensorId]:
    """These tensors, and all that operators of these kinds make of them."""
    found, waiting = set(start), list(start)
    while waiting:
        for reader in graph.readers(waiting.pop()):
            if reader.kind in kinds:
                waiting += set(reader.outputs) - found
                found.update(reader.outputs)
    return found


def _comes_from(graph: Graph, id: TensorId | None, kind: str, steps: int) -> bool:
    writer = graph.writers.get(id or "")
    if writer is None or steps == 0:
        return False
    return writer.kind == kind or any(
        _comes_from(graph, each, kind, steps - 1) for each in writer.inputs
    )


def _gated_updates(graph: Graph, held: set[TensorId]) -> Iterator[TensorId]:
    """The sums of the form gate × held + new, where the new part passed through TANH."""
    differences = {each.outputs[0] for each in _readers(graph, held) if each.kind == "SUB"}
    for product in _readers(graph, held | differences):
        if product.kind != "MUL":
            continue
        if any(_comes_from(graph, id, "LOGISTIC", 3) for id in product.inputs):
            for total in graph.readers(product.outputs[0]):
                if total.kind == "ADD" and _comes_from(graph, total.outputs[0], "TANH", 4):
                    yield total.outputs[0]


def _loop_results(graph: Graph, held: set[TensorId]) -> Iterator[TensorId]:
    """What loops return for these starting values, if their bodies compute it with a TANH."""
    for loop in _readers(graph, held):
        if loop.kind == "WHILE":
            body = graph.subgraphs[loop.callees[1]]
            for start, inner, result in zip(loop.inputs, body.outputs, loop.outputs, strict=False):
                if start in held and _comes_from(graph, inner, "TANH", 4):
                    yield result


def _inputs_by_nearness(
    graph: Graph, id: TensorId, inputs: Collection[TensorId]
) -> Iterator[TensorId]:
    """Those of the inputs that a tensor is computed from, nearest first."""
    seen, level = {id}, [id]
    while level:
        yield from (each for each in level if each in inputs)
        writers = filter(None, map(graph.writers.get, level))
        before = dict.fromkeys(each for writer in writers for each in writer.inputs)
        level = [each for each in before if each and each not in seen]
        seen.update(level)
