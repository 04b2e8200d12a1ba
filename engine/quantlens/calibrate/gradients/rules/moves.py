"""The rules of the operators that only move or pick values: each gradient goes back its way."""

import math
from collections.abc import Callable
from types import EllipsisType

import numpy as np

from quantlens.calibrate.gradients.call import Call, Rule, summed_to
from quantlens.graph import Array

_Index = tuple[int | slice | EllipsisType | None, ...]


def _picks(move: Callable[[Call, Array], Array], source: int = 0) -> Rule:
    """For a move that may repeat values. Moving their positions shows where each came from."""

    def rule(call: Call, slot: int) -> Array:
        x = call.inputs[source]
        origins = move(call, np.arange(x.size).reshape(x.shape))
        return np.bincount(origins.ravel(), call.g.ravel(), x.size).astype(np.float32)

    return rule


def _gather(call: Call, x: Array) -> Array:
    indices, axis, batch_axes = call.inputs[1], call.option("axis"), call.option("batchDims")
    axis, batch_axes = axis % x.ndim, batch_axes + indices.ndim if batch_axes < 0 else batch_axes
    batch = math.prod(x.shape[:batch_axes])
    tables = x.reshape(batch, math.prod(x.shape[batch_axes:axis]), x.shape[axis], -1)
    return np.take_along_axis(tables, indices.reshape(batch, 1, -1, 1), 2)


def _mirror_pad(call: Call, x: Array) -> Array:
    return np.pad(x, call.inputs[1], "symmetric" if call.option("mode") else "reflect")


def _coordinates(indices: Array) -> tuple[Array, ...]:
    return tuple(np.moveaxis(indices, -1, 0))


def _cuts(index: Callable[[Call], _Index]) -> Rule:
    def rule(call: Call, slot: int) -> Array:
        gradient, part = np.zeros(call.x.shape, call.g.dtype), index(call)
        gradient[part] = call.g.reshape(gradient[part].shape)
        return gradient

    return rule


def _box(starts: list[int], shape: tuple[int, ...]) -> _Index:
    return tuple(slice(start, start + size) for start, size in zip(starts, shape, strict=True))


def _strided(call: Call) -> _Index:
    index: list[int | slice | EllipsisType | None] = []
    for axis, (begin, end, step) in enumerate(zip(*map(call.integers, (1, 2, 3)), strict=True)):
        bit = 1 << axis
        start = None if call.option("beginMask") & bit else begin
        if call.option("ellipsisMask") & bit:
            index.append(...)
        elif call.option("newAxisMask") & bit:
            index.append(None)
        elif call.option("shrinkAxisMask") & bit:
            index.append(start or 0)
        elif call.option("endMask") & bit:
            index.append(slice(start, None, step))
        elif call.option("offset"):  # The end then counts from the start.
            first = slice(start, None, step).indices(call.x.shape[axis])[0]
            index.append(slice(first, first + end if first + end >= 0 else None, step))
        else:
            index.append(slice(start, end, step))
    return tuple(index)


def _pad(call: Call, slot: int) -> Array:
    inside = call.g[_box(call.integers(1)[::2], call.x.shape)]
    return np.asarray(call.g.sum() - inside.sum()) if slot else inside


def _update_slice(call: Call, slot: int) -> Array:
    shape = call.inputs[1].shape
    starts = np.clip(call.integers(2), 0, np.subtract(call.x.shape, shape))
    box = _box(starts.tolist(), shape)
    if slot:
        return call.g[box]
    gradient = call.g.copy()
    gradient[box] = 0
    return gradient


def _concatenation(call: Call, slot: int) -> Array:
    axis = call.option("axis") % call.g.ndim
    start = sum(call.inputs[earlier].shape[axis] for earlier in range(slot))
    return call.g[(*[slice(None)] * axis, slice(start, start + call.inputs[slot].shape[axis]))]


def _tile(call: Call, slot: int) -> Array:
    pairs = [size for pair in zip(call.integers(1), call.x.shape, strict=True) for size in pair]
    return np.asarray(call.g.reshape(pairs).sum(tuple(range(0, len(pairs), 2))))


def _transpose(call: Call, slot: int) -> Array:
    # One copy here costs less than the strided arithmetic that a view would cause later.
    return np.ascontiguousarray(call.g.transpose(np.argsort(call.inputs[1] % call.g.ndim)))


def _swap_blocks(call: Call, slot: int) -> Array:
    """SPACE_TO_DEPTH and DEPTH_TO_SPACE undo each other, by swapping the same two axes."""
    block, to_depth = call.option("blockSize"), call.operator.kind == "SPACE_TO_DEPTH"
    batch, height, width, _ = (call.y if to_depth else call.x).shape
    middle = (width, block) if to_depth else (block, width)
    return call.g.reshape(batch, height, *middle, -1).swapaxes(2, 3)


def _space_to_batch(call: Call, slot: int) -> Array:
    blocks, g = call.integers(1), call.g
    count, batch = len(blocks), len(call.x)
    pairs = [axis for each in range(count) for axis in (count + 1 + each, each)]
    split = g.reshape(*blocks, batch, *g.shape[1 : count + 1], -1).transpose(count, *pairs, -1)
    padded = split.reshape(batch, *np.multiply(g.shape[1 : count + 1], blocks), -1)
    return padded[(slice(None), *_box(call.integers(2)[::2], call.x.shape[1 : count + 1]))]


def _batch_to_space(call: Call, slot: int) -> Array:
    blocks, g = call.integers(1), call.g
    count = len(blocks)
    padded = np.pad(g, [(0, 0), *call.inputs[2], *[(0, 0)] * (g.ndim - count - 1)])
    pairs = [size for pair in zip(call.x.shape[1:], blocks, strict=False) for size in pair]
    inside, outside = range(2, 2 * count + 1, 2), range(1, 2 * count, 2)
    return padded.reshape(len(g), *pairs, -1).transpose(*inside, 0, *outside, -1)


MOVES: dict[str, Rule] = {
    **dict.fromkeys(("RESHAPE", "SQUEEZE", "EXPAND_DIMS"), lambda call, slot: call.g),
    **dict.fromkeys(
        ("BROADCAST_TO", "FILL"), lambda call, slot: summed_to(call.g, call.inputs[slot].shape)
    ),
    "TRANSPOSE": _transpose,
    "REVERSE_V2": lambda call, slot: np.flip(call.g, tuple(call.integers(1))),
    "TILE": _tile,
    "SLICE": _cuts(lambda call: _box(call.integers(1), call.y.shape)),
    "STRIDED_SLICE": _cuts(_strided),
    "SPLIT": lambda call, slot: np.concatenate(call.gradients, call.integers(0)[0]),
    "SPLIT_V": lambda call, slot: np.concatenate(call.gradients, call.integers(2)[0]),
    "UNPACK": lambda call, slot: np.stack(call.gradients, call.option("axis")),
    "PACK": lambda call, slot: np.moveaxis(call.g, call.option("axis"), 0)[slot],
    "CONCATENATION": _concatenation,
    "PAD": _pad,
    "PADV2": _pad,
    "MIRROR_PAD": _picks(_mirror_pad),
    "GATHER": _picks(_gather),
    "GATHER_ND": _picks(lambda call, x: x[_coordinates(call.inputs[1])]),
    "EMBEDDING_LOOKUP": _picks(lambda call, table: table[call.inputs[0]], source=1),
    "TOPK_V2": _picks(lambda call, x: np.take_along_axis(x, call.outputs[1], -1)),
    "SCATTER_ND": lambda call, slot: call.g[_coordinates(call.inputs[0])],
    "DYNAMIC_UPDATE_SLICE": _update_slice,
    "SPACE_TO_DEPTH": _swap_blocks,
    "DEPTH_TO_SPACE": _swap_blocks,
    "SPACE_TO_BATCH_ND": _space_to_batch,
    "BATCH_TO_SPACE_ND": _batch_to_space,
}
