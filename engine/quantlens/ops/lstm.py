"""What is irregular about the LSTM: its slots, its hidden values and its kernel's faults."""

from collections.abc import Callable, Iterator

import numpy as np

from quantlens.graph import Array, Graph, Operator, Params, TensorId
from quantlens.ops.spec import Inner, present

# The first slot of each run of four, in the order input, forget, cell, output.
INPUT_WEIGHTS, RECURRENT_WEIGHTS, BIASES, NORM_WEIGHTS = 1, 5, 12, 20
PEEPHOLES = {0: 9, 1: 10, 3: 11}  # By gate; the cell gate has none.
PROJECTION, PROJECTION_BIAS, OUTPUT_STATE, CELL_STATE = 16, 17, 18, 19

_GATES = ("input", "forget", "cell", "output")
SLOT_NAMES = {
    0: "Input",
    **{INPUT_WEIGHTS + i: f"{gate.title()}-gate input weights" for i, gate in enumerate(_GATES)},
    **{
        RECURRENT_WEIGHTS + i: f"{gate.title()}-gate recurrent weights"
        for i, gate in enumerate(_GATES)
    },
    **{slot: f"{_GATES[i].title()}-gate peephole weights" for i, slot in PEEPHOLES.items()},
    **{BIASES + i: f"{gate.title()}-gate bias" for i, gate in enumerate(_GATES)},
    PROJECTION: "Projection weights",
    PROJECTION_BIAS: "Projection bias",
    OUTPUT_STATE: "Output state",
    CELL_STATE: "Cell state",
    **{NORM_WEIGHTS + i: f"{gate.title()}-gate norm weights" for i, gate in enumerate(_GATES)},
}

_TANH = 4
_GATE_PARAMS = Params.of(2**-12, 0)
_NORM_BIAS_FACTOR = 2**-10
_NORM_EPSILON = 1e-8

_ACTIVATIONS: dict[int, Callable[[Array], Array]] = {
    0: lambda values: values,
    1: lambda values: np.maximum(values, 0),
    2: lambda values: np.clip(values, -1, 1),
    3: lambda values: np.clip(values, 0, 6),
    _TANH: np.tanh,
}


def _has_norm(operator: Operator) -> bool:
    return operator.input(NORM_WEIGHTS + 1) is not None


def inner_values(operator: Operator) -> tuple[Inner, ...]:
    """The four gates before their activations, and the output before any projection."""
    # Only layer norm makes the kernel read a gate's scale, and a coupled input gate has no norm.
    gates = (
        Inner(f"{gate}_gate", "int16", None if operator.input(NORM_WEIGHTS + i) else _GATE_PARAMS)
        for i, gate in enumerate(_GATES)
    )
    # With a projection the kernel negates this one's zero point, so it has to be 0.
    return (*gates, Inner("hidden", "int8", is_output=operator.input(PROJECTION) is None))


def bias_factors(operator: Operator, slot: int) -> tuple[TensorId | float, int]:
    if slot == PROJECTION_BIAS:
        return operator.intermediates[4], PROJECTION
    if _has_norm(operator):
        return _NORM_BIAS_FACTOR, NORM_WEIGHTS + slot - BIASES
    return str(operator.inputs[0]), INPUT_WEIGHTS + slot - BIASES


def integer_fault(operator: Operator, graph: Graph) -> str | None:
    if operator.option("fusedActivationFunction") != _TANH:
        return "its integer kernel uses tanh whatever the cell's activation is"
    if operator.option("diagonalRecurrentTensors"):
        return "its integer kernel has no diagonal recurrent weights"
    projection = operator.input(PROJECTION)
    narrows = projection and len(set(graph.tensors[projection].shape)) != 1
    if narrows and present(operator, PEEPHOLES.values()):
        return "its integer kernel applies peepholes wrongly beside a projection"
    return None


def replay(operator: Operator, inputs: dict[int, Array]) -> Iterator[tuple[TensorId, Array]]:
    """Run the cell from these inputs, by slot, and yield its states and inner values."""
    activation = _ACTIVATIONS.get(operator.option("fusedActivationFunction"))
    if activation is None:
        return
    x = inputs[0] if inputs[0].ndim == 3 else inputs[0][:, np.newaxis]
    steps = x if operator.option("timeMajor") and inputs[0].ndim == 3 else x.swapaxes(0, 1)
    h, c = (inputs[slot].reshape(steps.shape[1], -1) for slot in (OUTPUT_STATE, CELL_STATE))
    states = str(operator.inputs[OUTPUT_STATE]), str(operator.inputs[CELL_STATE])
    seen: dict[TensorId, list[Array]] = {states[0]: [h], states[1]: [c]}

    def gate(index: int, x: Array, h: Array, c: Array) -> Array:
        recurrent = inputs[RECURRENT_WEIGHTS + index]
        total = x @ inputs[INPUT_WEIGHTS + index].T
        total += h * recurrent if recurrent.ndim == 1 else h @ recurrent.T
        if PEEPHOLES.get(index) in inputs:
            total += inputs[PEEPHOLES[index]] * c
        kept = seen.setdefault(operator.intermediates[index], [])
        if not _has_norm(operator):
            kept.append(total + inputs[BIASES + index])
            return kept[-1]
        kept.append(total)
        deviation = np.sqrt(total.var(1, keepdims=True) + _NORM_EPSILON)
        normal = (total - total.mean(1, keepdims=True)) / deviation
        return np.asarray(normal * inputs[NORM_WEIGHTS + index] + inputs[BIASES + index])

    for step in steps:
        forget = _sigmoid(gate(1, step, h, c))
        admit = _sigmoid(gate(0, step, h, c)) if INPUT_WEIGHTS in inputs else 1 - forget
        c = forget * c + admit * activation(gate(2, step, h, c))
        c = _clipped(c, operator.option("cellClip"))
        h = hidden = _sigmoid(gate(3, step, h, c)) * activation(c)
        if PROJECTION in inputs:
            projected = hidden @ inputs[PROJECTION].T + inputs.get(PROJECTION_BIAS, 0)
            h = _clipped(projected, operator.option("projClip"))
        for id, value in zip((*states, operator.intermediates[4]), (h, c, hidden), strict=True):
            seen.setdefault(id, []).append(value)
    yield from ((id, np.stack(values)) for id, values in seen.items())


def _sigmoid(values: Array) -> Array:
    return np.asarray(0.5 + 0.5 * np.tanh(0.5 * values))  # exp would overflow.


def _clipped(values: Array, limit: float) -> Array:
    return np.clip(values, -limit, limit) if limit > 0 else values
