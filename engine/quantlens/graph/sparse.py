"""Expanding the schema's sparse tensors."""

from typing import NamedTuple

import numpy as np

from quantlens.graph.encoding import BITS, Array, stored_size
from quantlens.graph.operator import Table
from quantlens.graph.tensor import Tensor


class _Level(NamedTuple):
    """One dimension in storage order. Those past the tensor's rank are the insides of blocks."""

    dimension: int
    size: int
    segments: Array | None  # Where each outer position's `indices` start; None if it is dense.
    indices: Array


def dense_values(tensor: Tensor) -> Array:
    """A constant's stored values, whether or not it is sparse."""
    return densified(tensor) if tensor.sparsity else tensor.values()


def densified(tensor: Tensor) -> Array:
    """Walk the levels in storage order, keeping the coordinates of every stored value."""
    assert tensor.data is not None
    levels, blocked_axes = _levels(tensor)
    places: dict[int, Array] = {}
    count = 1
    for dimension, size, segments, indices in levels:
        repeats = size if segments is None else np.diff(segments)
        places = {outer: np.repeat(positions, repeats) for outer, positions in places.items()}
        places[dimension] = np.tile(np.arange(size), count) if segments is None else indices
        count = len(places[dimension])

    rank, sizes = len(tensor.shape), {level.dimension: level.size for level in levels}
    for inside, axis in enumerate(blocked_axes, start=rank):
        places[axis] = places[axis] * sizes[inside] + places[inside]
    zero = tensor.params.zero_point[0] if tensor.params else 0
    dense = np.full(tensor.shape, np.asarray(zero).astype(tensor.dtype))
    stored = tensor.data.read()[: stored_size(tensor.dtype, count)]
    dense[tuple(places[axis] for axis in range(rank))] = stored.view(tensor.dtype)
    return dense


def sparsity_fault(tensor: Tensor) -> str | None:
    """Why `densified` could not expand this tensor, found without expanding it."""
    levels, blocked_axes = _levels(tensor)
    rank, sizes = len(tensor.shape), {level.dimension: level.size for level in levels}
    if (
        not rank
        or sorted(level.dimension for level in levels) != list(range(rank + len(blocked_axes)))
        or len(set(blocked_axes) & set(range(rank))) != len(blocked_axes)
    ):
        return "is sparse, but its index has other dimensions than its shape"
    extents = list(tensor.shape)
    for inside, axis in enumerate(blocked_axes, start=rank):
        if sizes[inside] < 1 or extents[axis] % sizes[inside]:
            return "is sparse, but its blocks do not divide its shape"
        extents[axis] //= sizes[inside]
        extents.append(sizes[inside])

    count = 1
    for level in levels:
        if not _fits(level, count, extents[level.dimension]):
            return "is sparse, but its index does not fit its shape"
        count = count * level.size if level.segments is None else len(level.indices)
    if (
        tensor.data
        and tensor.dtype in BITS
        and tensor.data.nbytes < stored_size(tensor.dtype, count)
    ):
        return "is sparse, but has fewer values than its index"
    return None


def _fits(level: _Level, outer_positions: int, extent: int) -> bool:
    _, size, segments, indices = level
    if segments is None:
        return size == extent
    return bool(
        len(segments) == outer_positions + 1
        and (segments[0], segments[-1]) == (0, len(indices))
        and (np.diff(segments) >= 0).all()
        and ((indices >= 0) & (indices < extent)).all()
    )


def _levels(tensor: Tensor) -> tuple[list[_Level], list[int]]:
    """The levels in storage order, and the axis that each block dimension subdivides."""
    assert tensor.sparsity is not None
    fields = tensor.sparsity.fields
    order = map(int, fields.get("traversalOrder", ()))
    levels = [
        _Level(
            dimension,
            level.get("denseSize", 0),
            _vector(level.get("arraySegments")) if level.get("format") else None,
            _vector(level.get("arrayIndices")),
        )
        for dimension, (_, level) in zip(order, fields.get("dimMetadata", ()), strict=False)
    ]
    return levels, list(map(int, fields.get("blockMap", ())))


def _vector(table: Table | None) -> Array:
    return np.asarray(table.fields.get("values", ()) if table else (), np.int64)
