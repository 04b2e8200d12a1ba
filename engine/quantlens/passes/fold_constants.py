"""Turn float16 and sparse weights into plain ones."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from quantlens.graph import ComputedConstant, Graph, Operator, Tensor, TensorId
from quantlens.graph.encoding import NUMPY_TYPES, stored_size
from quantlens.graph.sparse import densified
from quantlens.passes.base import Match, Pass, Rewritten
from quantlens.reasons.passes import FOLDED


@dataclass(frozen=True, eq=False, kw_only=True)
class Fold(Match):
    stored: TensorId
    result: Tensor  # The operator's output, now a constant. It keeps its id, so readers stay.


def _find(graph: Graph) -> list[Fold]:
    folds: dict[TensorId, Fold] = {}
    exits = {id for subgraph in graph.subgraphs for id in subgraph.outputs}
    for operator in graph.operators.values():
        stored = operator.input(0)
        if stored is None or len(operator.outputs) != 1 or operator.outputs[0] in exits:
            continue
        source = folds[stored].result if stored in folds else graph.tensors[stored]
        if result := _folded(operator, source, graph.tensors[operator.outputs[0]]):
            reason = FOLDED(operator=operator.label)
            folds[result.id] = Fold(
                operators=(operator.id,), reason=reason, stored=stored, result=result
            )
    return list(folds.values())


def _folded(operator: Operator, source: Tensor, output: Tensor) -> Tensor | None:
    if source.data is None or source.dtype not in NUMPY_TYPES:
        return None
    if operator.kind == "DENSIFY" and source.sparsity:
        data = ComputedConstant(stored_size(source.dtype, source.size), lambda: [densified(source)])
        return replace(output, shape=source.shape, data=data, params=source.params)
    if operator.kind == "DEQUANTIZE" and source.dtype == "float16" and source.has_values:
        data = ComputedConstant(
            stored_size("float32", source.size),
            lambda: (slab.astype(np.float32) for _, slab in source.slabs()),
        )
        return replace(output, shape=source.shape, data=data)
    return None


def _rewrite(graph: Graph, folds: Sequence[Fold]) -> Rewritten:
    dropped = {id for fold in folds for id in fold.operators}
    folded = graph.with_subgraphs(
        subgraph.rewritten(
            (operator for operator in subgraph.operators if operator.id not in dropped),
            (fold.result for fold in folds if fold.result.id in subgraph.tensors),
        )
        for subgraph in graph.subgraphs
    )
    became: dict[TensorId, tuple[TensorId, ...]] = {}
    for fold in reversed(folds):
        if fold.stored not in folded.tensors:
            heirs = became.get(fold.result.id, (fold.result.id,))
            became[fold.stored] = tuple(
                id for id in (*heirs, *became.get(fold.stored, ())) if id in folded.tensors
            )
    return Rewritten(folded, became)


FOLD_CONSTANTS = Pass("fold_constants", _find, _rewrite)
