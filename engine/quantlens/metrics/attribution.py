"""Each tensor's share of the task's loss, as its sensitivity predicts it."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from quantlens.calibrate.sensitivity import Sensitivities, Sensitivity
from quantlens.graph import Encoding, Graph, Operator, TensorId, Use
from quantlens.graph.ranges import LIMITS, representable
from quantlens.ops import spec_for
from quantlens.ops.linear import as_linear
from quantlens.ops.table import moved_from

_FEW_VALUES = 4  # Flags and masks have no more, and those round exactly.


class Loss(NamedTuple):
    tensor: TensorId
    loss: float
    from_clipping: float = 0.0  # The part of it that a wider range would mend.
    layer: Operator | None = None  # The reader, if the tensor is its weights.


def predicted_losses(
    graph: Graph,
    known: Sensitivities,
    as_written: Callable[[TensorId], Encoding],
    as_read: Callable[[Use], Encoding],
) -> list[Loss]:
    """The greatest first. The functions give encodings for the tensors of the float `graph`."""
    losses = []
    for id, sensitivity in known.tensors.items():
        if (
            id not in graph.tensors
            or id in graph.inner_owners
            or sensitivity.values.size <= _FEW_VALUES
        ):
            continue
        written, source = as_written(id), moved_from(graph, id)
        forms = {written, *map(as_read, graph.uses(id))}
        # Moving values at one scale adds no error: it is that of the tensor they come from.
        forms -= (
            {as_read(use) for use in graph.writers[id].uses() if use.tensor == source}
            if source
            else set()
        )
        own = [
            _loss(id, sensitivity, each) for each in forms if each.params and each.dtype in LIMITS
        ]
        losses += sorted(own, key=lambda each: each.loss)[-1:]
    losses += (
        loss
        for layer in graph.operators.values()
        for loss in _of_weights(graph, layer, known, as_read)
    )
    lookups = (each for each in graph.operators.values() if spec_for(each).table)
    losses += (
        loss
        for lookup in lookups
        if not as_written(lookup.outputs[0]).params  # An integer result has been counted above.
        for loss in _of_table(graph, lookup, known, as_read)
    )
    return sorted((each for each in losses if each.loss > 0), key=lambda each: -each.loss)


def _loss(id: TensorId, sensitivity: Sensitivity, encoding: Encoding) -> Loss:
    assert encoding.params is not None
    step = encoding.params.largest_scale
    total = sensitivity.loss(representable(encoding), step)
    return Loss(id, total, total - float(sensitivity.rounding_loss(step)))


def _of_table(
    graph: Graph, lookup: Operator, known: Sensitivities, as_read: Callable[[Use], Encoding]
) -> Iterator[Loss]:
    """An embedding's rounding error lands in the result as it is."""
    output = known.tensors.get(lookup.outputs[0])
    for slot in spec_for(lookup).weight_slots(lookup, graph):
        if output and (params := as_read(lookup.use(slot)).params):
            step = np.sqrt(np.square(params.scale, dtype=np.float64).mean())
            yield Loss(str(lookup.inputs[slot]), float(output.rounding_loss(step)), layer=lookup)


def _of_weights(
    graph: Graph, layer: Operator, known: Sensitivities, as_read: Callable[[Use], Encoding]
) -> Iterator[Loss]:
    """Each weight's rounding error is multiplied by its input, and lands in its output."""
    linear = as_linear(layer, graph)
    params = as_read(layer.use(1)).params if linear else None
    if not linear or not params:
        return
    input, output = (known.tensors.get(str(id)) for id in (layer.inputs[0], layer.outputs[0]))
    if input is None or output is None:
        return
    steps = np.square(params.scale, dtype=np.float64).reshape(len(params.scale), -1).mean(1)
    if linear.groups == input.channel_powers.size == output.channel_weights.size:
        powers = input.channel_powers  # In a depthwise layer, each output has its own input.
    else:
        powers = input.channel_powers.mean(keepdims=True)
    steps = steps if steps.size == output.channel_weights.size else steps.mean(keepdims=True)
    loss = (output.channel_weights * steps * powers).sum() * linear.inputs / 12
    yield Loss(str(layer.inputs[1]), float(loss), layer=layer)
