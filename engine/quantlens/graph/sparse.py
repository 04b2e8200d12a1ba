"""Expanding the schema's sparse tensors."""

import numpy as np

from quantlens.errors import InputError
from quantlens.graph.encoding import Array
from quantlens.graph.tensor import Tensor

_DENSE = 0


def dense_values(tensor: Tensor) -> Array:
    """A constant's stored values, whether or not it is sparse."""
    return densified(tensor) if tensor.sparsity else tensor.values()


def densified(tensor: Tensor) -> Array:
    try:
        return _expand(tensor)
    except (ValueError, IndexError, TypeError, AttributeError, ZeroDivisionError) as error:
        raise InputError(
            f"The sparse tensor {tensor.name!r} is damaged: its index does not fit its values. "
            "Export the model again."
        ) from error


def _expand(tensor: Tensor) -> Array:
    """Walk the levels in storage order, keeping the coordinates of every stored value."""
    assert tensor.data is not None
    sparsity, rank = tensor.sparsity, len(tensor.shape)
    levels: list[Array] = []
    count = 1
    for level in sparsity.dimMetadata:
        if level.format == _DENSE:
            repeats = np.full(count, level.denseSize)
            indices = np.tile(np.arange(level.denseSize), count)
        else:
            repeats = np.diff(level.arraySegments.values.astype(np.int64))
            indices = level.arrayIndices.values.astype(np.int64)
        levels = [*(np.repeat(outer, repeats) for outer in levels), indices]
        count = len(indices)

    # Dimensions past the rank are the insides of blocks; `blockMap` says which axis each refines.
    order = list(sparsity.traversalOrder)
    coordinates = [levels[order.index(axis)] for axis in range(rank)]
    for block, axis in enumerate(() if sparsity.blockMap is None else sparsity.blockMap):
        level = order.index(rank + block)
        coordinates[axis] = (
            coordinates[axis] * sparsity.dimMetadata[level].denseSize + levels[level]
        )

    zero = int(tensor.params.zero_point[0]) if tensor.params else 0
    dense = np.full(tensor.shape, zero, tensor.dtype)
    dense[tuple(coordinates)] = tensor.data.read().view(tensor.dtype)[:count]
    return dense
