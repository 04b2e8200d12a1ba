"""The operators that only pick part of a tensor, or give it another shape."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from quantlens.graph import Array, Graph, Operator, Tensor, TensorId

# Bounds each walk through the graph, so that matching stays linear whatever the model.
REACH = 48

_RESHAPES = ("RESHAPE", "SQUEEZE", "EXPAND_DIMS")

# The value of an index tensor, where it is known.
Indices = Callable[[TensorId], Array | None]


class Cut(NamedTuple):
    """A run along one axis of `source`, with all of the other axes."""

    source: TensorId
    axis: int
    start: int
    stop: int


def small_values(tensor: Tensor) -> Array:
    """Indices, biases and states, which every step asks for again."""
    assert tensor.data is not None
    return tensor.data.memo(("values", tensor.dtype, tensor.shape), tensor.values)


def constant_indices(graph: Graph, id: TensorId) -> Array | None:
    tensor = graph.tensors[id]
    return small_values(tensor) if tensor.has_values and tensor.dtype.startswith("int") else None


def reshaped_from(graph: Graph, id: TensorId) -> TensorId | None:
    """The tensor with the same rows that this one is a new shape of."""
    writer = graph.writers.get(id)
    if writer is None or (source := writer.input(0)) is None:
        return None
    one_to_one = len(writer.inputs) == len(writer.outputs) == 1
    reshapes = writer.kind in _RESHAPES or (writer.kind in ("PACK", "UNPACK") and one_to_one)
    same_rows = graph.tensors[source].shape[-1:] == graph.tensors[id].shape[-1:]
    return source if reshapes and same_rows else None


def shapes_of(graph: Graph, id: TensorId) -> list[TensorId]:
    """The tensor, and those that it is a new shape of, back to the first."""
    found = [id]
    while len(found) < REACH and (source := reshaped_from(graph, found[-1])):
        found.append(source)
    return found


def unreshaped(graph: Graph, id: TensorId) -> TensorId:
    return shapes_of(graph, id)[-1]


def cut_of(
    graph: Graph, id: TensorId, indices: Indices | None = None, shape: Sequence[int] = ()
) -> Cut | None:
    """Inside a loop, `indices` and the source's `shape` are known better than the file says."""
    operator = graph.writers.get(id)
    if operator is None or operator.kind not in _PICKERS:
        return None
    operands = list(filter(None, operator.inputs))
    source = operands.pop(operator.kind == "SPLIT")
    shape = shape or graph.tensors[source].free_shape
    known = map(indices or partial(constant_indices, graph), operands)
    arguments = [each.reshape(-1).tolist() for each in known if each is not None]
    if len(arguments) != len(operands) or not all(arguments) or not shape:
        return None
    picked = _PICKERS[operator.kind](operator, operator.outputs.index(id), shape, *arguments)
    if not all(_has_axis(shape, axis) for axis in picked):
        return None
    narrowed = [
        (axis % len(shape), run) for axis, run in picked.items() if not _is_all(run, shape[axis])
    ]
    # Taking the only frame narrows nothing.
    narrowed = narrowed or [(axis % len(shape), _one(0)) for axis in picked if shape[axis] == 1][:1]
    if len(narrowed) != 1 or shape[narrowed[0][0]] < 0:
        return None
    axis, run = narrowed[0]
    return Cut(source, axis, *run.indices(shape[axis])[:2])


def _has_axis(shape: Sequence[int], axis: int) -> bool:
    """A file's shapes may be stale, or missing."""
    return -len(shape) <= axis < len(shape)


def _is_all(run: slice, size: int) -> bool:
    return not run.start and (run.stop is None or 0 <= size <= run.stop)


def _one(index: int) -> slice:
    return slice(index, index + 1 or None)


Runs = dict[int, slice]
Shape = Sequence[int]


def _split(operator: Operator, part: int, shape: Shape, axis: list[int]) -> Runs:
    if not _has_axis(shape, axis[0]):
        return {}
    size = shape[axis[0]] // len(operator.outputs)
    return {axis[0]: slice(part * size, (part + 1) * size)}


def _split_v(_: Operator, part: int, shape: Shape, sizes: list[int], axis: list[int]) -> Runs:
    if not _has_axis(shape, axis[0]):
        return {}
    sizes = [shape[axis[0]] - sum(sizes) - 1 if size < 0 else size for size in sizes]
    return {axis[0]: slice(sum(sizes[:part]), sum(sizes[: part + 1]))}


def _unpack(operator: Operator, part: int, shape: Shape) -> Runs:
    return {operator.option("axis"): _one(part)}


def _gather(operator: Operator, _: int, shape: Shape, index: list[int]) -> Runs:
    plain = len(index) == 1 and index[0] >= 0 and not operator.option("batchDims")
    return {operator.option("axis"): _one(index[0])} if plain else {}


def _slice(_: Operator, part: int, shape: Shape, starts: list[int], sizes: list[int]) -> Runs:
    return {
        axis: slice(start, None if size < 0 else start + size)
        for axis, (start, size, _) in enumerate(zip(starts, sizes, shape, strict=False))
    }


def _strided_slice(
    operator: Operator, _: int, shape: Shape, starts: list[int], stops: list[int], steps: list[int]
) -> Runs:
    if set(steps) != {1} or any(map(operator.option, ("ellipsisMask", "newAxisMask", "offset"))):
        return {}
    runs = {}
    for axis, (start, stop, _) in enumerate(zip(starts, stops, shape, strict=False)):
        from_start, to_end, shrinks = (
            operator.option(mask) >> axis & 1 for mask in ("beginMask", "endMask", "shrinkAxisMask")
        )
        first = 0 if from_start else start
        runs[axis] = _one(first) if shrinks else slice(first, None if to_end else stop)
    return runs


_PICKERS: dict[str, Callable[..., Runs]] = {
    "SPLIT": _split,
    "SPLIT_V": _split_v,
    "UNPACK": _unpack,
    "GATHER": _gather,
    "SLICE": _slice,
    "STRIDED_SLICE": _strided_slice,
}
