"""Statistics of the values stored in the file."""

from functools import reduce

from quantlens.calibrate.stats.tensor_stats import TensorStats
from quantlens.graph import Tensor
from quantlens.graph.values import real_slabs


def constant_stats(tensor: Tensor) -> TensorStats | None:
    """Reads the whole constant the first time, so keep it off a UI thread."""
    if not tensor.has_values or not tensor.size or tensor.details or "complex" in tensor.dtype:
        return None
    assert tensor.data is not None
    slabs = (TensorStats.of(slab) for _, slab in real_slabs(tensor))
    return tensor.data.memo(("stats", tensor.encoding), lambda: reduce(TensorStats.merged, slabs))
