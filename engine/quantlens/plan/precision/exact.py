"""Whole numbers that a model holds as floats: ids, sizes, positions and counters.

Rounding one by a step picks another row, shape or number of iterations, and no range measured on
samples bounds it. They are told from signals by not coming out of any layer.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from quantlens.graph import Graph, OperatorId, TensorId
from quantlens.graph.memo import per_graph
from quantlens.ops import spec_for
from quantlens.ops.control_flow import carried_values
from quantlens.reasons import Reason
from quantlens.reasons.operators import NEEDED_EXACTLY

_Links = Mapping[TensorId, list[TensorId]]


@per_graph
def exact_operators(graph: Graph) -> Mapping[OperatorId, Reason]:
    """The operators that compute such numbers for a cast or a comparison, and those themselves."""
    sinks = [
        operator
        for operator in graph.operators.values()
        if spec_for(operator).jumps
        and graph.tensors[str(operator.inputs[0])].is_float
        and "float" not in graph.tensors[operator.outputs[0]].dtype
    ]
    if not sinks:
        return {}
    forward, backward = _links(graph)
    layers = (op for op in graph.operators.values() if spec_for(op).weight_slots(op, graph))
    learned = _reached((id for layer in layers for id in layer.outputs), forward)
    given = _reached((id for entry in graph.entries for id in entry.inputs), forward)

    found = {}
    for sink in sinks:
        operands = [id for id in sink.inputs if id]
        # Ids may arrive as floats and be cast, but an input that is only compared is a signal.
        compares_input = spec_for(sink).kernels and not given.isdisjoint(operands)
        if learned.isdisjoint(operands) and not compares_input:
            writers = map(graph.writers.get, _reached(operands, backward))
            for operator in filter(None, (sink, *writers)):
                found[operator.id] = NEEDED_EXACTLY(operator=operator.label, reader=sink.label)
    return found


def _links(graph: Graph) -> tuple[_Links, _Links]:
    """From each float tensor to those that are made from it, and the other way."""
    steps = [(op.inputs, op.outputs) for op in graph.operators.values() if not op.callees]
    steps += [
        (tuple(use.tensor for use in reads), writes) for _, reads, writes in carried_values(graph)
    ]
    forward: dict[TensorId, list[TensorId]] = defaultdict(list)
    backward: dict[TensorId, list[TensorId]] = defaultdict(list)
    for step in steps:
        sources, results = ([id for id in ids if id and graph.tensors[id].is_float] for ids in step)
        for id in sources:
            forward[id] += results
        for id in results:
            backward[id] += sources
    return forward, backward


def _reached(starts: Iterable[TensorId], links: _Links) -> set[TensorId]:
    pending, reached = list(starts), set()
    while pending:
        if (id := pending.pop()) not in reached:
            reached.add(id)
            pending += links.get(id, ())
    return reached
