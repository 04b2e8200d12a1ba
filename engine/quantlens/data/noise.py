"""Seeded samples for checking a model that came with no data."""

from collections.abc import Container

import numpy as np

from quantlens.data.dataset import Sample
from quantlens.graph import Array, Graph, Tensor
from quantlens.graph.encoding import NUMPY_TYPES
from quantlens.numerics.ranges import LIMITS, Range, representable


def noise_samples(graph: Graph, count: int, skipped: Container[int] = ()) -> list[Sample]:
    """`skipped` holds the subgraphs that need none."""
    random = np.random.default_rng(0)
    return [
        Sample(
            entry.index,
            tuple(_noise(graph.tensors[id], random) for id in entry.inputs),
            name="Seeded noise",
        )
        for _ in range(max(1, count // len(graph.entries)))
        for entry in graph.entries
        if entry.index not in skipped
    ]


def _noise(input: Tensor, random: np.random.Generator) -> Array:
    if input.dtype not in NUMPY_TYPES:
        return np.full(input.shape, b"")
    if input.params and input.dtype in LIMITS:
        return random.uniform(*representable(input.encoding), input.shape).astype(np.float32)
    if "float" not in input.dtype:
        return random.integers(0, 2, input.shape).astype(input.dtype)  # Safe as an index or a flag.
    range = Range(0.0, 1.0)  # Safe under a logarithm or a root, too.
    if input.stored_range and all(np.isfinite(bounds).all() for bounds in input.stored_range):
        range = Range(float(input.stored_range[0].min()), float(input.stored_range[1].max()))
    return (range.low + random.random(input.shape) * (range.high - range.low)).astype(input.dtype)
