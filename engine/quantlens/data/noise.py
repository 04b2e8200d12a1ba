"""Seeded samples for checking a model that came with no data."""

from collections.abc import Container

import numpy as np

from quantlens._util.errors import JobError
from quantlens.data.decoder import find_decoder
from quantlens.data.passages import Passage, as_sample, wanted_length
from quantlens.data.sample import Sample
from quantlens.graph import Array, Graph, Tensor
from quantlens.graph.encoding import NUMPY_TYPES
from quantlens.graph.ranges import LIMITS, Range, representable

_MOST_VALUES = 1 << 26  # In all the samples together.
_NAME = "Seeded noise"
_SAFE = Range(0.0, 1.0)  # Under a logarithm or a root, too.


def noise_samples(graph: Graph, count: int, skipped: Container[int] = ()) -> list[Sample]:
    """Fewer than `count` where the inputs are large. `skipped` has the subgraphs that need none."""
    entries = [entry for entry in graph.entries if entry.index not in skipped]
    size = sum(graph.tensors[id].size for entry in entries for id in entry.inputs)
    if size > _MOST_VALUES:
        raise JobError(
            f"The model's inputs have {size:,} values, too many to check it on noise. Give data, "
            "or use --no-check."
        )
    random = np.random.default_rng(0)
    return [
        Sample(
            entry.index,
            tuple(_noise(graph.tensors[id], random) for id in entry.inputs),
            name=_NAME,
        )
        for _ in range(max(1, min(count // len(graph.entries), _MOST_VALUES // max(size, 1))))
        for entry in entries
    ]


def noise_passages(graph: Graph, skipped: Container[int] = ()) -> list[Sample]:
    """A decoder gets random tokens with its real cache, once through each prefill signature."""
    if not (decoder := find_decoder(graph)):
        return []
    random, samples = np.random.default_rng(0), []
    for turn, first in enumerate(decoder.prefills or [decoder.decode]):
        if first.subgraph not in skipped:
            ids = random.integers(first.tokens.vocabulary, size=wanted_length(decoder, turn))
            samples.append(as_sample(Passage(_NAME, ids), first, decoder.decode).shortened())
    return samples


def _noise(input: Tensor, random: np.random.Generator) -> Array:
    if input.dtype not in NUMPY_TYPES:
        return np.full(input.shape, b"")
    range, dtype = _SAFE, input.dtype
    if input.params and dtype in LIMITS:
        range, dtype = representable(input.encoding), "float32"
    elif "float" not in dtype:
        return random.integers(0, 2, input.shape).astype(dtype)  # Safe as an index or a flag.
    elif input.stored_range:
        range = Range(float(input.stored_range[0].min()), float(input.stored_range[1].max()))
    low, high = range if (np.abs(range) <= float(np.finfo(dtype).max)).all() else _SAFE
    return np.asarray(low + random.random(input.shape) * (high - low), dtype)
