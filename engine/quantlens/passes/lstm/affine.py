"""Tracing a gate back, through sums and splits, to the matrix products that it is made of."""

from dataclasses import dataclass, field
from typing import NamedTuple

from quantlens.graph import Graph, Operator, Tensor, TensorId
from quantlens.passes.lstm.cell import Block, Offset
from quantlens.passes.lstm.cuts import REACH, cut_of, reshaped_from
from quantlens.reasons import Reason
from quantlens.reasons import passes as why


class Unfit(Exception):
    """What looked like a cell is not one that the kernel can run."""

    def __init__(self, reason: Reason) -> None:
        self.reason = reason


class Product(NamedTuple):
    source: TensorId
    weights: Block


@dataclass
class Affine:
    products: list[Product] = field(default_factory=list)
    offsets: list[Offset] = field(default_factory=list)
    operators: list[Operator] = field(default_factory=list)


def fused_activation(operator: Operator) -> int:
    return int(operator.option("fusedActivationFunction"))


def plain_constant(graph: Graph, id: TensorId) -> Tensor:
    tensor = graph.tensors[id]
    if tensor.is_float and tensor.has_values and not tensor.is_variable:
        return tensor
    stored = graph.stored_form(id)
    form = f"stored as {'sparse ' * bool(stored.sparsity)}{stored.dtype}"
    raise Unfit(why.LSTM_WEIGHTS_NOT_PLAIN([stored.id], form=form if stored.data else "computed"))


def trace(graph: Graph, id: TensorId, gate: str, activated: bool) -> Affine:
    """If `activated`, the writer of `id` applies the gate's activation too."""
    found = Affine()
    pending = [(id, range(graph.tensors[id].shape[-1]))]
    while pending:
        current, run = pending.pop()
        writer = graph.writers.get(current)
        if graph.stored_form(current).data and _is_row(graph.tensors[current]):
            found.offsets.append(Offset(plain_constant(graph, current), run))
            continue
        allowed = writer and (not fused_activation(writer) or (activated and current == id))
        terms = _terms(graph, current, run, found) if allowed else None
        if writer is None or terms is None or len(found.operators) == REACH:
            through = writer.label if writer else "a tensor that no matrix multiplies"
            raise Unfit(why.LSTM_GATE_NOT_AFFINE(gate=gate, through=through))
        found.operators.append(writer)
        pending += reversed(terms)
    return found


def _is_row(tensor: Tensor) -> bool:
    return tensor.size == (tensor.shape or (1,))[-1]


def _terms(
    graph: Graph, id: TensorId, run: range, found: Affine
) -> list[tuple[TensorId, range]] | None:
    """What is summed into this run of a tensor, besides a product, which goes to `found`."""
    writer, width = graph.writers[id], graph.tensors[id].shape[-1:]
    if source := reshaped_from(graph, id):
        return [(source, run)]
    if writer.kind == "ADD":
        terms = [graph.tensors[str(each)] for each in writer.inputs]
        fits = all(
            t.shape[-1:] == width or (t.size == 1 and t.id not in graph.writers) for t in terms
        )
        return [(term.id, run) for term in terms] if fits else None
    if writer.kind == "FULLY_CONNECTED" and not writer.option("weightsFormat"):
        x, weights = str(writer.inputs[0]), plain_constant(graph, str(writer.inputs[1]))
        if weights.shape != (*width, *graph.tensors[x].shape[-1:]):
            return None
        found.products.append(Product(x, Block(weights, run, range(weights.shape[1]))))
        return [(plain_constant(graph, bias).id, run) for bias in writer.inputs[2:] if bias]
    cut = cut_of(graph, id)
    if cut and cut.axis == len(graph.tensors[cut.source].shape) - 1:
        kept_axis = width == (cut.stop - cut.start,)
        return (
            [(cut.source, range(cut.start + run.start, cut.start + run.stop))]
            if kept_axis
            else None
        )
    return None
