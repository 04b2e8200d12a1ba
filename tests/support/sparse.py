"""Sparse constants for tests."""

import numpy as np

from quantlens.graph import ComputedConstant, Table


def sparse_weights(net, dense, block):
    """Rows dense and columns compressed, in blocks of 1 × `block`."""
    rows, columns = np.nonzero(dense.reshape(len(dense), -1, block).any(axis=2))
    segments = np.searchsorted(rows, np.arange(len(dense) + 1))
    compressed = {
        "format": 1,
        "arraySegments": Table("Int32Vector", {"values": segments}),
        "arrayIndices": Table("Uint8Vector", {"values": columns}),
    }
    levels = [{"denseSize": len(dense)}, compressed, *[{"denseSize": block}] * (block > 1)]
    index = {
        "traversalOrder": range(len(levels)),
        "blockMap": [1] * (block > 1),
        "dimMetadata": [Table("DimensionMetadata", level) for level in levels],
    }
    sparsity = Table("SparsityParameters", index)
    data = ComputedConstant.holding(dense.reshape(len(dense), -1, block)[rows, columns])
    return net.tensor(dense.shape, "sparse", dense.dtype.name, data=data, sparsity=sparsity)
