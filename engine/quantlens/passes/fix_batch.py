"""Store the sizes that a model works out from its batch, for a runtime that cannot resize.

The stored shapes are those of a batch of 1, except where a converter put 1 for a size that it did
not know. So a shape counts only if it follows from the inputs' by operators that keep the batch.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from quantlens.graph import Array, Graph, Operator, Subgraph, Tensor, TensorId
from quantlens.passes.base import Match, Pass, Rewritten
from quantlens.reasons.targets import BATCH_FIXED

# These can make a free size from a batch of 1 that is not 1.
_RESIZE_BATCH = frozenset(
    {"BATCH_TO_SPACE_ND", "SPACE_TO_BATCH_ND", "GATHER", "GATHER_ND", "RANGE", "TILE", "WHERE"}
    | {"CUSTOM", "IF", "UNIQUE"}
)
_MOST_SIZES = 16


@dataclass(frozen=True, eq=False, kw_only=True)
class Sizes(Match):
    result: Tensor  # The operator's output, now a constant.


def _sliced(operator: Operator, values: Sequence[Array]) -> Array:
    sizes, (begin,), (end,), (stride,) = values
    if operator.option("shrinkAxisMask"):
        return np.asarray(sizes[begin])
    start = None if operator.option("beginMask") else begin
    return sizes[start : None if operator.option("endMask") else end : stride]


def _cut(operator: Operator, values: Sequence[Array]) -> Array:
    sizes, (begin,), (count,) = values
    return sizes[begin : None if count < 0 else begin + count]


_ARITHMETIC: Mapping[str, Callable[[Operator, Sequence[Array]], Array]] = {
    "STRIDED_SLICE": _sliced,
    "SLICE": _cut,
    "PACK": lambda operator, values: np.stack(values, operator.option("axis")),
    "CONCATENATION": lambda operator, values: np.concatenate(values, operator.option("axis")),
    "GATHER": lambda _, values: np.take(values[0], values[1]),
    "REDUCE_PROD": lambda _, values: np.asarray(np.prod(values[0])),
    "MUL": lambda _, values: values[0] * values[1],
    "ADD": lambda _, values: values[0] + values[1],
    **dict.fromkeys(("CAST", "RESHAPE", "EXPAND_DIMS"), lambda _, values: values[0]),
}


def _find(graph: Graph) -> Iterator[Sizes]:
    main = graph.subgraphs[0]
    settled = {id for id in main.inputs if -1 not in graph.tensors[id].free_shape[1:]}
    known: dict[TensorId, Array] = {}
    for operator in main.operators:
        inputs = [graph.tensors[id] for id in operator.inputs if id]
        for output in map(graph.tensors.__getitem__, operator.outputs):
            if operator.kind == "SHAPE" and _is_settled(inputs[0], settled):
                values: Array | None = np.array(inputs[0].shape)
            else:
                values = _worked_out(operator, inputs, known)
            is_sizes = output.dtype in ("int32", "int64") and output.id not in main.outputs
            if values is not None and is_sizes and values.size == output.size:
                known[output.id] = values.astype(output.dtype).reshape(output.shape)
                result = Tensor.constant(output.id, output.name, known[output.id])
                reason = BATCH_FIXED(operator=operator.label)
                yield Sizes(operators=(operator.id,), reason=reason, result=result)
            elif all(_is_settled(each, settled) for each in inputs) and _keeps_batch(
                operator, inputs, output
            ):
                settled.add(output.id)


def _is_settled(tensor: Tensor, settled: set[TensorId]) -> bool:
    return tensor.id in settled or -1 not in tensor.free_shape


def _keeps_batch(operator: Operator, inputs: Sequence[Tensor], output: Tensor) -> bool:
    if operator.kind == "RESHAPE":
        return inputs[0].size == output.size
    if operator.kind == "CONCATENATION" and sum(each.size for each in inputs) != output.size:
        return False
    return operator.kind not in _RESIZE_BATCH and output.free_shape.count(-1) <= 1


def _worked_out(
    operator: Operator, inputs: Sequence[Tensor], known: Mapping[TensorId, Array]
) -> Array | None:
    def is_small(tensor: Tensor) -> bool:
        return tensor.has_values and tensor.size <= _MOST_SIZES and len(tensor.shape) <= 1

    if operator.kind not in _ARITHMETIC or not any(each.id in known for each in inputs):
        return None
    if not all(each.id in known or is_small(each) for each in inputs):
        return None
    values = [known[each.id] if each.id in known else each.values() for each in inputs]
    try:
        return np.asarray(_ARITHMETIC[operator.kind](operator, values))
    except (IndexError, TypeError, ValueError):  # Operands that do not fit: the runtime will say.
        return None


def _rewrite(graph: Graph, matches: Sequence[Sizes]) -> Rewritten:
    main, *others = graph.subgraphs
    dropped = {id for match in matches for id in match.operators}
    kept = [operator for operator in main.operators if operator.id not in dropped]
    fixed = _without_free_batch(main.rewritten(kept, (match.result for match in matches)))
    changed = {each.result.id: each.reason for each in matches if each.result.id in fixed.tensors}
    return Rewritten(graph.with_subgraphs([fixed, *others]), changed=changed)


def _without_free_batch(subgraph: Subgraph) -> Subgraph:
    """Mark the inputs' batch as fixed, since the stored sizes are right only for a batch of 1."""
    inputs = (subgraph.tensors[id] for id in subgraph.inputs)
    fixed = [replace(t, shape_signature=None) for t in inputs if -1 not in t.free_shape[1:]]
    return subgraph.rewritten(subgraph.operators, fixed)


FIX_BATCH = Pass("target", lambda graph: list(_find(graph)), _rewrite, enters_composites=True)
