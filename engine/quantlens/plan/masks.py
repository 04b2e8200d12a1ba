"""Masks that cannot saturate, around which operators stay float. See `fillers` for the others."""

from collections.abc import Container, Iterator

from quantlens.graph import Graph, Operator, TensorId
from quantlens.ops import spec_for
from quantlens.ops.spec import present
from quantlens.plan.filled import Filled

# With no operator to show that it is one, a mask is known by its size, and by holding nothing else.
_LEAST_MASK = 1e4
# An int32 bias holds a smaller one, at some cost to its own channel alone.
_LEAST_IN_BIAS = 1e6


def around_masks(
    graph: Graph, values: Filled, saturated: Container[TensorId]
) -> Iterator[tuple[Operator, TensorId]]:
    """Each such operator, with the tensor in which it meets the mask."""
    shown = {
        id
        for id in graph.tensors
        if id not in graph.writers
        and abs(values.filler(id) or 0) >= _LEAST_MASK
        and not values.split(id).least
    }
    hidden: set[TensorId] = set()  # They can hold the filler, though no sample made them.
    for operator in graph.operators.values():
        spec, inputs = spec_for(operator), list(filter(None, operator.inputs))
        if spec.weights:
            biases = (str(operator.inputs[slot]) for slot in present(operator, spec.biases))
            masked = (id for id in biases if abs(values.filler(id) or 0) >= _LEAST_IN_BIAS)
            yield from ((operator, id) for id in masked if operator.outputs[0] in saturated)
        elif met := [id for id in inputs if id in hidden]:
            yield operator, met[0]
            hidden.update(() if spec.filler_limit else _reals(graph, operator))
        elif not shown.isdisjoint(inputs):
            shown.update(filter(values.filler, operator.outputs))
            for id in (*inputs, *operator.outputs):
                if id in shown and id not in saturated and values.split(id).least:
                    yield operator, id
            mask = next(id for id in inputs if id in shown)
            switches = [id for id in inputs if spec.unmask and not values.magnitude(id)]
            passes_it_on = switches or (spec.same_scale and not spec.filler_limit)
            if passes_it_on and all(values.magnitude(id) < _LEAST_MASK for id in operator.outputs):
                hidden.update(_reals(graph, operator))
                writers = filter(None, map(graph.writers.get, switches))
                yield from (
                    (each, mask) for each in (operator, *writers) if not spec_for(each).weights
                )


def _reals(graph: Graph, operator: Operator) -> list[TensorId]:
    return [id for id in operator.outputs if graph.tensors[id].is_float]
