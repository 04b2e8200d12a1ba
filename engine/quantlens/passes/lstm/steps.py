"""One step of a cell, found backwards from the product that gives its h.

c = logistic(forget) * previous c + logistic(input) * tanh(cell)
h = logistic(output) * tanh(c)
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import permutations, product
from typing import NamedTuple

from quantlens.graph import Graph, Operator, Tensor, TensorId
from quantlens.passes.base import Match
from quantlens.passes.lstm.affine import Affine, Unfit, fused_activation, trace
from quantlens.passes.lstm.lookalikes import near_miss, operands
from quantlens.reasons import passes as why

FUSED_TANH = 4
_ACTIVATIONS = {"cell": "TANH", "state": "TANH"}  # The gates that these leave have LOGISTIC.
# With fewer of its five activations in place, a product of gated sums is no LSTM at all.
_LEAST_RESEMBLANCE = 2


@dataclass(frozen=True, eq=False)
class Step:
    h: TensorId
    c: TensorId | None  # None where the operator that makes it applies the tanh too.
    update: Operator  # Makes c.
    previous_c: TensorId | None  # None in a first step whose zero state was folded away.
    gates: Mapping[str, Affine]
    operators: tuple[Operator, ...]


class _Outline(NamedTuple):
    """One way to assign roles to the operands of a step's products."""

    activated: Mapping[str, TensorId]  # The gates, and "state", each after its activation.
    update: Operator
    previous_c: TensorId | None
    operators: tuple[Operator, ...]


def find_step(graph: Graph, last: Operator) -> Step | Match | None:
    """The step that ends in this operator, or a near miss."""
    outlines = [(_wrong_activations(graph, each), each) for each in _outlines(graph, last)]
    miss = None
    for wrong, outline in sorted(outlines, key=lambda pair: len(pair[0])):
        if len(outline.activated) - len(wrong) < _LEAST_RESEMBLANCE:
            break
        try:
            if wrong:
                raise _other_activation(graph, outline, wrong[0])
            return _step(graph, last, outline)
        except Unfit as unfit:
            # Without a forget gate it is as likely any other gated layer.
            if miss is None and outline.previous_c:
                miss = near_miss(graph, last, outline.previous_c, unfit.reason)
    return miss


def _outlines(graph: Graph, last: Operator) -> Iterator[_Outline]:
    for output, state in permutations(operands(graph, last.outputs[0], "MUL"), 2):
        update = graph.writers.get(state)
        if update and len(update.inputs) == 1:
            update = graph.writers.get(str(update.inputs[0]))
        if update is None or len(update.inputs) != 2 or None in update.inputs:
            continue
        if state in update.outputs and not fused_activation(update) and _is_summed(graph, last):
            continue  # The next step's forget gate, not an output gate that lacks its tanh.
        ends = {"output": output, "state": state}
        pairs = permutations(map(str, update.inputs))
        if update.kind == "MUL":
            for input, cell in pairs:
                yield _Outline({**ends, "input": input, "cell": cell}, update, None, (last, update))
        elif update.kind == "ADD":
            for terms in pairs:
                kept, added = (permutations(operands(graph, term, "MUL"), 2) for term in terms)
                for (forget, previous), (input, cell) in product(kept, added):
                    activated = {**ends, "input": input, "forget": forget, "cell": cell}
                    operators = (last, update, *(graph.writers[term] for term in terms))
                    yield _Outline(activated, update, previous, operators)


def _is_summed(graph: Graph, operator: Operator) -> bool:
    return [reader.kind for reader in graph.readers(operator.outputs[0])] == ["ADD"]


def _wrong_activations(graph: Graph, outline: _Outline) -> list[str]:
    def is_right(role: str, writer: Operator | None) -> bool:
        if writer is None:
            return False
        wanted = _ACTIVATIONS.get(role, "LOGISTIC")
        if role == "state" and writer is not outline.update:
            return writer.kind == wanted and not fused_activation(outline.update)
        return writer.kind == wanted or (wanted, fused_activation(writer)) == ("TANH", FUSED_TANH)

    activated = outline.activated.items()
    return [role for role, id in activated if not is_right(role, graph.writers.get(id))]


def _other_activation(graph: Graph, outline: _Outline, role: str) -> Unfit:
    writer = graph.writers.get(outline.activated[role])
    return Unfit(
        why.LSTM_OTHER_ACTIVATION(
            part="cell state" if role == "state" else f"{role} gate",
            found=writer.label if writer else "no operator",
            wanted=_ACTIVATIONS.get(role, "LOGISTIC"),
        )
    )


def _step(graph: Graph, last: Operator, outline: _Outline) -> Step:
    operators, gates = list(outline.operators), {}
    for role, id in outline.activated.items():
        writer = graph.writers[id]
        operators.append(writer)
        if role != "state" and graph.tensors[id].shape:
            fused = fused_activation(writer) == FUSED_TANH
            gates[role] = trace(graph, id if fused else str(writer.inputs[0]), role, fused)
            operators += gates[role].operators
    c = None if fused_activation(outline.update) else outline.update.outputs[0]
    unique = tuple(dict.fromkeys(operators))
    step = Step(last.outputs[0], c, outline.update, outline.previous_c, gates, unique)
    sources = {tuple(sorted(each.source for each in gate.products)) for gate in gates.values()}
    if len(sources) != 1 or () in sources:
        raise Unfit(why.LSTM_GATES_DIFFER())
    if not _shapes_agree(graph, step, outline):
        raise Unfit(why.LSTM_BROADCASTS())
    return step


def _shapes_agree(graph: Graph, step: Step, outline: _Outline) -> bool:
    """Every tensor has a row for each sequence, but for a state that they all start from."""
    h = graph.tensors[step.h]
    inner = [graph.tensors[id] for operator in step.operators for id in operator.outputs]
    sources = [graph.tensors[each.source] for each in step.gates["input"].products]
    states = [graph.tensors[step.previous_c]] if step.previous_c else []
    gates = [graph.tensors[id] for id in outline.activated.values()]
    return (
        all(each.is_float and not each.is_variable for each in inner + sources + states)
        and all(each.shape and -1 not in each.free_shape[1:-1] for each in inner + sources)
        and all(each.shape[-1:] == h.shape[-1:] for each in gates + states)
        and all(_leading(each) in ((), _leading(h)) for each in inner + states)
        and all(batch_of(each) in (1, batch_of(h)) for each in sources)
    )


def _leading(tensor: Tensor) -> tuple[int, ...]:
    """The dimensions before the last that matter to broadcasting."""
    sizes = tensor.shape[:-1]
    return next((sizes[axis:] for axis, size in enumerate(sizes) if size != 1), ())


def batch_of(tensor: Tensor) -> int:
    return math.prod(tensor.shape[:-1])
