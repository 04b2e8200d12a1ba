"""The tensors that a file of ranges is about."""

from collections.abc import Iterator

from quantlens.graph import Graph, TensorId
from quantlens.plan import Decision, Plan


def activations(graph: Graph) -> Iterator[TensorId]:
    """In running order. Where one is also read at another's scale, the later rule must win."""
    inputs = (id for subgraph in graph.subgraphs for id in subgraph.inputs)
    touched = (
        id
        for each in graph.operators.values()
        for id in (*each.inputs, *each.intermediates, *each.outputs)
    )
    for id in dict.fromkeys(filter(None, (*inputs, *touched))):
        tensor = graph.tensors[id]
        if tensor.is_float and (tensor.is_variable or not graph.stored_form(id).data):
            yield id


def ranged_decision(plan: Plan, id: TensorId) -> Decision | None:
    """A tensor that is written in float may still be quantized for its readers."""
    reads = (plan.reads.get(use) for use in plan.graph.uses(id))
    return next((each for each in (plan.tensors.get(id), *reads) if each and each.range), None)
