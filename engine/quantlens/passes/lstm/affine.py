"""Tracing a gate back, through sums and splits, to the matrix products that it is made of."""

from dataclasses import dataclass, field
from typing import NamedTuple

from quantlens.graph import Graph, Operator, Tensor, TensorId
from quantlens.passes.lstm.cell import Block, Offset
from quantlens.passes.lstm.cuts import REACH, Cut, cut_of, reshaped_from, shapes_of
from quantlens.reasons import Reason
from quantlens.reasons import passes as why


class Unfit(Exception):
    """What looked like a cell is not one that the kernel can run."""

    def __init__(self, reason: Reason) -> None:
        self.reason = reason


class Product(NamedTuple):
    source: TensorId
    weights: Block
    # PyTorch multiplies the whole series at once. Then this is the step's frame of `source`.
    frame: Cut | None = None


@dataclass
class Affine:
    products: list[Product] = field(default_factory=list)
    offsets: list[Offset] = field(default_factory=list)
    operators: list[Operator] = field(default_factory=list)
    tensors: list[TensorId] = field(default_factory=list)  # Those that are this step's alone.


class _Term(NamedTuple):
    tensor: TensorId
    run: range  # Of its last axis.
    frame: Cut | None = None  # The rows meant, where the tensor holds every step's.


def plain_constant(graph: Graph, id: TensorId) -> Tensor:
    tensor = graph.tensors[id]
    if tensor.is_float and tensor.has_values and not tensor.is_variable:
        return tensor
    stored = graph.stored_form(id)
    form = f"stored as {'sparse ' * bool(stored.sparsity)}{stored.dtype}"
    raise Unfit(why.LSTM_WEIGHTS_NOT_PLAIN([stored.id], form=form if stored.data else "computed"))


def trace(graph: Graph, id: TensorId, gate: str) -> Affine:
    if not graph.tensors[id].shape:
        raise Unfit(why.LSTM_SHAPES_DIFFER())
    found = Affine()
    pending = [_Term(id, range(graph.tensors[id].shape[-1]))]
    while pending:
        term = pending.pop()
        if _is_constant_row(graph, term.tensor):
            found.offsets.append(Offset(plain_constant(graph, term.tensor), term.run))
            continue
        writer = graph.writers.get(term.tensor)
        terms = _terms(graph, writer, term, found) if writer else None
        if writer is None or terms is None or len(found.operators) == REACH:
            through = writer.label if writer else "a tensor that no matrix multiplies"
            raise Unfit(why.LSTM_GATE_NOT_AFFINE(gate=gate, through=through))
        found.operators.append(writer)
        found.tensors += [] if term.frame else [term.tensor]
        pending += reversed(terms)
    return found


def _is_constant_row(graph: Graph, id: TensorId) -> bool:
    tensor = graph.tensors[id]
    return bool(graph.stored_form(id).data) and tensor.size == (tensor.shape or (1,))[-1]


def _terms(graph: Graph, writer: Operator, term: _Term, found: Affine) -> list[_Term] | None:
    """What is summed into a term, besides a product, which goes to `found`."""
    if writer.option("fusedActivationFunction"):
        return None
    if source := reshaped_from(graph, term.tensor):
        return [term._replace(tensor=source)]
    if writer.kind == "ADD":
        addends = [term._replace(tensor=str(id)) for id in writer.inputs]
        return addends if all(_lines_up(graph, each.tensor, term) for each in addends) else None
    if writer.kind == "FULLY_CONNECTED" and (product := _product(graph, writer, term)):
        found.products.append(product)
        return [_Term(plain_constant(graph, id).id, term.run) for id in writer.inputs[2:] if id]
    cut = cut_of(graph, term.tensor)
    return _before_cut(graph, cut, term) if cut else None


def _lines_up(graph: Graph, id: TensorId, total: _Term) -> bool:
    addend, shape = graph.tensors[id], graph.tensors[total.tensor].shape
    if _is_constant_row(graph, id):
        return addend.size in (1, *shape[-1:])
    return addend.shape == shape if total.frame else addend.shape[-1:] == shape[-1:]


def _product(graph: Graph, dense: Operator, term: _Term) -> Product | None:
    x, weights = str(dense.inputs[0]), plain_constant(graph, str(dense.inputs[1]))
    sizes = *graph.tensors[term.tensor].shape[-1:], *graph.tensors[x].shape[-1:]
    if weights.shape != sizes or len(sizes) != 2 or dense.option("weightsFormat"):
        return None
    block = Block(weights, term.run, range(weights.shape[1]))
    if term.frame is None:
        return Product(x, block)
    frame = _same_frame(graph, term.frame, x)
    return frame and Product(frame.source, block, frame)


def _same_frame(graph: Graph, frame: Cut, x: TensorId) -> Cut | None:
    """The same rows of a product's input, in a shape of it that is a series."""
    rows = graph.tensors[frame.source].free_shape[:-1]
    steps, single = rows[frame.axis], len(rows) == 1 or rows[1 - frame.axis] == 1
    axes: dict[tuple[int, ...], int] = (
        {(steps, 1): 0, (1, steps): 1} if single else {rows: frame.axis}
    )
    for id in shapes_of(graph, x):
        if (axis := axes.get(graph.tensors[id].free_shape[:-1])) is not None:
            return frame._replace(source=id, axis=axis)
    return None


def _before_cut(graph: Graph, cut: Cut, term: _Term) -> list[_Term] | None:
    shape, width = graph.tensors[cut.source].shape, graph.tensors[term.tensor].shape[-1:]
    if cut.axis == len(shape) - 1 and width == (cut.stop - cut.start,):
        run = range(cut.start + term.run.start, cut.start + term.run.stop)
        return [_Term(cut.source, run, term.frame)]
    is_frame = cut.axis < len(shape) - 1 <= 2 and cut.stop == cut.start + 1
    return [_Term(cut.source, term.run, cut)] if is_frame and not term.frame else None
