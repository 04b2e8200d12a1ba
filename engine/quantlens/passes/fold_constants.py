"""Store as plain constants the weights that a model unpacks, computes or quantizes as it runs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from quantlens.graph import ComputedConstant, Graph, Operator, Tensor, TensorId
from quantlens.graph.encoding import NUMPY_TYPES, stored_size
from quantlens.graph.sparse import densified
from quantlens.graph.values import encode
from quantlens.passes.base import Match, Pass, Rewritten
from quantlens.passes.computed_weights import computed, wanted_as_constants
from quantlens.passes.constant_arguments import (
    ConstantArgument,
    find_constant_arguments,
    move_inside,
)
from quantlens.reasons.passes import FOLDED


@dataclass(frozen=True, eq=False, kw_only=True)
class Fold(Match):
    stored: TensorId
    result: Tensor  # The operator's output, now a constant. It keeps its id, so readers stay.


def _find(graph: Graph) -> list[Match]:
    folds = {fold.stored: fold for fold in _read_while_sparse(graph)}
    exits = {id for subgraph in graph.subgraphs for id in subgraph.outputs}
    wanted = wanted_as_constants(graph)

    def current(id: TensorId) -> Tensor:
        return folds[id].result if id in folds else graph.tensors[id]

    for operator in graph.operators.values():
        stored = operator.input(0)
        if stored is None or len(operator.outputs) != 1 or operator.outputs[0] in exits:
            continue
        output = graph.tensors[operator.outputs[0]]
        result = _folded(operator, current(stored), output)
        if result is None and output.id in wanted:
            result = computed(operator, [current(id) for id in operator.inputs if id], output)
        if result:
            reason = FOLDED(operator=operator.label)
            folds[result.id] = Fold(
                operators=(operator.id,), reason=reason, stored=stored, result=result
            )
    results = {id: fold.result for id, fold in folds.items()}
    return [*folds.values(), *find_constant_arguments(graph, results)]


def _read_while_sparse(graph: Graph) -> Iterator[Fold]:
    """FULLY_CONNECTED can read sparse weights itself, so there may be no DENSIFY to fold."""
    for id, tensor in graph.tensors.items():
        readers = graph.readers(id) if tensor.sparsity and tensor.is_float and tensor.data else []
        if readers and all(reader.kind != "DENSIFY" for reader in readers):
            dense = replace(tensor, data=_dense(tensor), sparsity=None)
            reason = FOLDED(operator=readers[0].label)
            yield Fold(operators=(), reason=reason, stored=id, result=dense)


def _dense(sparse: Tensor) -> ComputedConstant:
    return ComputedConstant(stored_size(sparse.dtype, sparse.size), lambda: [densified(sparse)])


def _folded(operator: Operator, source: Tensor, output: Tensor) -> Tensor | None:
    if source.data is None or source.dtype not in NUMPY_TYPES:
        return None
    if operator.kind == "DENSIFY" and source.sparsity and output.dtype == source.dtype:
        return replace(output, shape=source.shape, data=_dense(source), params=source.params)
    is_half = source.dtype == "float16" and source.has_values
    if operator.kind == "DEQUANTIZE" and is_half and output.is_float:
        data = ComputedConstant(
            stored_size("float32", source.size),
            lambda: (slab.astype(np.float32) for _, slab in source.slabs()),
        )
        return replace(output, shape=source.shape, data=data)
    is_weights = source.is_float and source.has_values and not output.is_variable
    if operator.kind == "QUANTIZE" and is_weights and output.dtype == "int8" and output.params:
        data = ComputedConstant(
            source.size,
            lambda: (encode(slab, output.encoding, rows) for rows, slab in source.slabs()),
        )
        return replace(output, shape=source.shape, data=data)
    return None


def _rewrite(graph: Graph, matches: Sequence[Match]) -> Rewritten:
    folds = [match for match in matches if isinstance(match, Fold)]
    arguments = [match for match in matches if isinstance(match, ConstantArgument)]
    dropped = {id for fold in folds for id in fold.operators}
    folded = graph.with_subgraphs(
        subgraph.rewritten(
            (operator for operator in subgraph.operators if operator.id not in dropped),
            (fold.result for fold in folds if fold.result.id in subgraph.tensors),
        )
        for subgraph in graph.subgraphs
    )
    result = move_inside(folded, arguments) if arguments else folded

    handed_on = [(fold.stored, fold.result) for fold in folds]
    handed_on += [(argument.stored, copy) for argument in arguments for copy in argument.copies]
    became: dict[TensorId, tuple[TensorId, ...]] = {}
    for stored, heir in reversed(handed_on):
        if stored not in result.tensors:
            heirs = (heir.id,) if heir.id in result.tensors else became.get(heir.id, ())
            became[stored] = (*heirs, *became.get(stored, ()))
    return Rewritten(result, became)


FOLD_CONSTANTS = Pass("fold_constants", _find, _rewrite, enters_composites=True)
