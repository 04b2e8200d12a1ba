"""Make one buffer of the equal weights that a converter stored apart."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from quantlens.graph import Graph, Tensor
from quantlens.ops.sharing import Reader, are_apart, weight_readers
from quantlens.passes.base import Match, Pass, Rewritten
from quantlens.reasons.sharing import WEIGHTS_MERGED

_LEAST_BYTES = 1024  # Smaller weights may be equal by chance, and save nothing.


@dataclass(frozen=True, eq=False, kw_only=True)
class Copy(Match):
    merged: Tensor  # With the buffer of the first tensor that has its values.


def _find(graph: Graph) -> Iterator[Copy]:
    groups = [[each for each in weight_readers(graph) if 4 * each.weights.size >= _LEAST_BYTES]]
    # Each test reads more than the one before, and only what still looks equal goes on to it.
    for key in (lambda weights: weights.shape), _digest_of_start, _digest:
        groups = [part for group in groups for part in _split(group, key)]
    for first, *others in groups:
        copies = {each.weights for each in others if each.weights.data is not first.weights.data}
        for copy in sorted(copies, key=lambda tensor: tensor.id):
            merged = replace(copy, data=first.weights.data)
            yield Copy(operators=(), reason=WEIGHTS_MERGED([first.weights.id]), merged=merged)


def _split(readers: Iterable[Reader], key: Callable[[Tensor], Hashable]) -> list[list[Reader]]:
    """The groups with an equal key that still have several buffers to merge."""
    groups = defaultdict(list)
    for reader in readers:
        groups[key(reader.weights)].append(reader)
    return [
        group
        for group in groups.values()
        if are_apart(group) and len({each.weights.data for each in group}) > 1
    ]


def _digest_of_start(weights: Tensor) -> bytes:
    assert weights.data is not None
    return hashlib.sha256(next(weights.data.chunks())[:_LEAST_BYTES].data).digest()


def _digest(weights: Tensor) -> bytes:
    data = weights.data
    assert data is not None

    def compute() -> bytes:
        digest = hashlib.sha256()
        for chunk in data.chunks():
            digest.update(chunk.data)
        return digest.digest()

    return data.memo("digest", compute)


def _rewrite(graph: Graph, copies: Sequence[Copy]) -> Rewritten:
    merged = {copy.merged.id: copy.merged for copy in copies}
    subgraphs = (
        replace(each, tensors={id: merged.get(id, own) for id, own in each.tensors.items()})
        for each in graph.subgraphs
    )
    reasons = {copy.merged.id: copy.reason for copy in copies}
    return Rewritten(graph.with_subgraphs(subgraphs), changed=reasons)


SHARE_WEIGHTS = Pass("share_weights", lambda graph: list(_find(graph)), _rewrite)
