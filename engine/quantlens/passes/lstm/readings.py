"""Which of the tensors that a step multiplies is its state, and which its input."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from quantlens.graph import Array, Graph, Operator, TensorId
from quantlens.passes.lstm.affine import Product
from quantlens.passes.lstm.cell import Cell, Gate
from quantlens.passes.lstm.cuts import REACH, Cut, unreshaped
from quantlens.passes.lstm.steps import Step, batch_of, factor

_MOVES = ("RESHAPE", "SQUEEZE", "UNPACK", "SLICE", "STRIDED_SLICE", "SPLIT_V", "GATHER", "SPLIT")
# What float32 rounding may leave, relative to the biases, of a product folded into them.
_FOLDING_ERROR = 1e-6

Products = Mapping[str, list[Product]]


class Reading(NamedTuple):
    step: Step
    x: tuple[TensorId, ...]  # The input's parts.
    frame: Cut | None  # If the input is a whole series, the step's frame of it.
    # A constant is what folding left in the biases. None is a product that was folded away.
    previous_h: TensorId | Array | None
    cell: Cell
    joiners: tuple[Operator, ...]  # What concatenates input and state.

    def follows(self, graph: Graph, h: TensorId, c: TensorId) -> bool:
        previous = self.previous_h, self.step.previous_c
        return [unreshaped(graph, id) for id in previous if isinstance(id, str)] == [h, c]

    @property
    def is_complete(self) -> bool:
        return "forget" in self.cell and self.previous_h is not None


def readings(graph: Graph, step: Step) -> list[Reading]:
    """The likeliest first. All compute the same, but the kernel keeps h at the output's scale."""
    order = [factor(graph, each) for each in step.gates["input"].products]
    products = {
        name: sorted(gate.products, key=lambda each: order.index(factor(graph, each)))
        for name, gate in step.gates.items()
    }
    if len(order) > 1:
        found = list(_with_state(graph, step, products, ()))
    elif len(order[0].parts) > 1:
        joiners = tuple(graph.writers[whole.source] for (whole,) in products.values())
        found = list(_with_state(graph, step, _parts(graph, order[0].parts, products), joiners))
    else:
        found = []
    if len(found) > 1:
        found.sort(key=lambda each: _likeness(graph, str(each.previous_h), step), reverse=True)
    found.append(_reading(step, products, None, ()))
    return [each for each in found if _fits_the_kernel(graph, each)]


def _fits_the_kernel(graph: Graph, reading: Reading) -> bool:
    inputs, batch = [graph.tensors[id] for id in reading.x], batch_of(graph.tensors[reading.step.h])
    states = [graph.tensors[reading.previous_h]] if isinstance(reading.previous_h, str) else []
    if any(each.is_variable or not each.is_float for each in inputs + states):
        return False
    if reading.frame:
        return len(inputs) == 1 and inputs[0].shape[1 - reading.frame.axis] == batch
    return all(batch_of(each) == batch and each.free_shape.count(-1) <= 1 for each in inputs)


def _parts(graph: Graph, parts: Sequence[TensorId], products: Products) -> Products:
    """One product over a concatenation, as a product for each of its parts."""
    widths = [graph.tensors[id].shape[-1] for id in parts]
    stops = np.cumsum(widths).tolist()
    return {
        name: [
            Product(id, whole.weights._replace(columns=range(stop - width, stop)))
            for id, width, stop in zip(parts, widths, stops, strict=True)
        ]
        for name, (whole,) in products.items()
    }


def _with_state(
    graph: Graph, step: Step, products: Products, joiners: tuple[Operator, ...]
) -> Iterator[Reading]:
    """The last operand first, since frameworks put the state there."""
    for index, product in reversed(list(enumerate(products["input"]))):
        if not product.frame and len(product.weights.columns) == graph.tensors[step.h].shape[-1]:
            yield _reading(step, products, index, joiners)


def _reading(
    step: Step, products: Products, state: int | None, joiners: tuple[Operator, ...]
) -> Reading:
    cell = {
        name: Gate(
            tuple(each.weights for index, each in enumerate(own) if index != state),
            None if state is None else own[state].weights,
            tuple(step.gates[name].offsets),
        )
        for name, own in products.items()
    }
    x = [each.source for each in products["input"]]
    previous_h = None if state is None else x.pop(state)
    frame = next((each.frame for each in products["input"] if each.frame), None)
    return Reading(step, tuple(x), frame, previous_h, cell, joiners)


def _likeness(graph: Graph, h: TensorId, step: Step) -> tuple[bool, ...]:
    """The two states tend to come in the same way."""
    origins = _origin(graph, h), _origin(graph, step.previous_c or h)
    tensors = [graph.tensors[id] for id in origins]
    kinds = [graph.writers[id].kind if id in graph.writers else None for id in origins]
    return (
        origins[0] == origins[1],
        bool(tensors[0].data),
        kinds[0] == kinds[1],
        tensors[0].shape == tensors[1].shape,
        any(origins in zip(sub.inputs, sub.inputs[1:], strict=False) for sub in graph.entries),
    )


def _origin(graph: Graph, id: TensorId) -> TensorId:
    for _ in range(REACH):
        writer = graph.writers.get(id)
        if writer is None or writer.kind not in _MOVES:
            break
        id = str(writer.inputs[writer.kind == "SPLIT"])
    return id


def as_step_of(reading: Reading, cell: Cell) -> Reading | None:
    """The reading with the whole cell's parameters, if it computes the same with them."""
    own = reading.cell
    if not all(gate.has_weights_of(cell[name]) for name, gate in own.items()):
        return None
    biases, usual = (np.concatenate([each[name].bias() for name in own]) for each in (own, cell))
    tolerance = _FOLDING_ERROR * float(np.abs(biases).max())
    excess = biases.astype(np.float64) - usual
    if np.abs(excess).max() <= tolerance:
        return reading._replace(cell=cell)
    if reading.previous_h is not None:
        return None
    # A converter adds the product with a constant state to the first step's biases.
    blocks = filter(None, (cell[name].recurrent for name in own))
    recurrent = np.concatenate([block.values() for block in blocks]).astype(np.float64)
    if not (np.isfinite(recurrent).all() and np.isfinite(excess).all()):
        return None
    state = np.linalg.lstsq(recurrent, excess, rcond=None)[0]
    if np.abs(recurrent @ state - excess).max() > tolerance:
        return None
    return reading._replace(cell=cell, previous_h=state.astype(np.float32))
