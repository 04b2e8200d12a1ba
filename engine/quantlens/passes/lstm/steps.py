"""One step of a cell, found backwards from the product that gives its h.

c = logistic(forget) * previous c + logistic(input) * tanh(cell)
h = logistic(output) * tanh(c)

Each activation has to be an operator. LiteRT ignores a tanh that is fused into ADD or MUL, and
refuses one in FULLY_CONNECTED, so the fused cell would not compute what such a model does.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import permutations, product
from typing import NamedTuple

from quantlens.graph import Graph, Operator, Tensor, TensorId
from quantlens.passes.base import Match
from quantlens.passes.lstm.affine import Affine, Product, Unfit, trace
from quantlens.passes.lstm.cuts import REACH
from quantlens.passes.lstm.lookalikes import near_miss, operands
from quantlens.reasons import passes as why

_ACTIVATIONS = {
    **dict.fromkeys(("input", "forget", "output"), "LOGISTIC"),
    **dict.fromkeys(("cell", "state"), "TANH"),
}
# With fewer of its five activations in place, a product of gated sums is no LSTM at all.
_LEAST_RESEMBLANCE = 2


@dataclass(frozen=True, eq=False)
class Step:
    h: TensorId
    c: TensorId
    previous_c: TensorId | None  # None in a first step whose zero state was folded away.
    gates: Mapping[str, Affine]
    operators: tuple[Operator, ...]


class _Outline(NamedTuple):
    """One way to assign roles to the operands of a step's products."""

    activated: Mapping[str, TensorId]  # The gates, and "state", each after its activation.
    c: TensorId
    previous_c: TensorId | None = None
    terms: tuple[TensorId, ...] = ()  # Of the sum that is c.


def find_step(graph: Graph, last: Operator) -> Step | Match | None:
    """The step that ends in this operator, or a near miss."""
    miss = None
    for outline in sorted(_outlines(graph, last), key=lambda each: _oddness(graph, each)):
        wrong = _wrong_activations(graph, outline)
        if len(outline.activated) - len(wrong) < _LEAST_RESEMBLANCE:
            break
        try:
            if wrong:
                raise _other_activation(graph, outline, wrong[0])
            return _step(graph, last.outputs[0], outline)
        except Unfit as unfit:
            # Without a forget gate it is as likely any other gated layer.
            if miss is None and outline.previous_c:
                miss = near_miss(graph, last, outline.previous_c, unfit.reason)
    return miss


def _outlines(graph: Graph, last: Operator) -> Iterator[_Outline]:
    for output, state in permutations(operands(graph, last.outputs[0], "MUL"), 2):
        c = _before_activation(graph, state) or state
        update, ends = graph.writers.get(c), {"output": output, "state": state}
        if c == state and [each.kind for each in graph.readers(last.outputs[0])] == ["ADD"]:
            continue  # The next step's forget gate, not an output gate that lacks its tanh.
        for input, cell in permutations(operands(graph, c, "MUL"), 2):
            yield _Outline({**ends, "input": input, "cell": cell}, c)
        if update and update.kind == "ADD":
            for terms in permutations(filter(None, update.inputs), 2):
                kept, added = (permutations(operands(graph, term, "MUL"), 2) for term in terms)
                for (forget, previous), (input, cell) in product(kept, added):
                    gates = {"input": input, "forget": forget, "cell": cell}
                    yield _Outline({**ends, **gates}, c, previous, terms)


def _before_activation(graph: Graph, id: TensorId) -> TensorId | None:
    writer = graph.writers.get(id)
    return writer.inputs[0] if writer and len(writer.inputs) == 1 else None


def _wrong_activations(graph: Graph, outline: _Outline) -> list[str]:
    activated = outline.activated.items()
    return [role for role, id in activated if not operands(graph, id, _ACTIVATIONS[role])]


def _oddness(graph: Graph, outline: _Outline) -> tuple[int, int]:
    bare = sum(not _before_activation(graph, id) for id in outline.activated.values())
    return len(_wrong_activations(graph, outline)), bare


def _other_activation(graph: Graph, outline: _Outline, role: str) -> Unfit:
    writer = graph.writers.get(outline.activated[role])
    return Unfit(
        why.LSTM_OTHER_ACTIVATION(
            part="cell state" if role == "state" else f"{role} gate",
            found=writer.label if writer else "no operator",
            wanted=_ACTIVATIONS[role],
        )
    )


def _step(graph: Graph, h: TensorId, outline: _Outline) -> Step:
    if outline.terms and not operands(graph, outline.c, "ADD"):
        raise _other_activation(graph, outline._replace(activated={"state": outline.c}), "state")
    own = [graph.tensors[id] for id in (h, outline.c, *outline.terms, *outline.activated.values())]
    states = [graph.tensors[outline.previous_c]] if outline.previous_c else []
    if not all(each.shape and each.shape[-1:] == own[0].shape[-1:] for each in own + states):
        raise Unfit(why.LSTM_SHAPES_DIFFER())

    gates = {
        role: trace(graph, str(_before_activation(graph, id)), role)
        for role, id in outline.activated.items()
        if role != "state"
    }
    sources = {tuple(sorted(factor(graph, p) for p in gate.products)) for gate in gates.values()}
    if len(sources) != 1 or () in sources:
        raise Unfit(why.LSTM_GATES_DIFFER())
    traced = [graph.tensors[id] for gate in gates.values() for id in gate.tensors]
    if not _rows_agree(own[0], own + states + traced):
        raise Unfit(why.LSTM_SHAPES_DIFFER())

    operators = [graph.writers[each.id] for each in own]
    operators += (operator for gate in gates.values() for operator in gate.operators)
    return Step(h, outline.c, outline.previous_c, gates, tuple(dict.fromkeys(operators)))


class Factor(NamedTuple):
    """What a matrix multiplies, in terms that hold even if each gate joins the parts itself."""

    parts: tuple[TensorId, ...]
    frame: tuple[int, ...] = ()


def factor(graph: Graph, product: Product) -> Factor:
    if product.frame:
        return Factor((product.source,), product.frame[1:])
    parts = operands(graph, product.source, "CONCATENATION")[:REACH]
    width = sum(sum(graph.tensors[part].shape[-1:]) for part in parts)
    return Factor(parts if parts and width == len(product.weights.columns) else (product.source,))


def _rows_agree(h: Tensor, tensors: list[Tensor]) -> bool:
    """Each has a row for every sequence, or one row that serves them all."""
    return all(
        each.is_float
        and not each.is_variable
        and _leading(each) in ((), _leading(h))
        and each.free_shape[:-1].count(-1) <= 1
        for each in tensors
    )


def _leading(tensor: Tensor) -> tuple[int, ...]:
    """The dimensions before the last that matter to broadcasting."""
    sizes = tensor.shape[:-1]
    return next((sizes[axis:] for axis, size in enumerate(sizes) if size != 1), ())


def batch_of(tensor: Tensor) -> int:
    return math.prod(tensor.shape[:-1])
