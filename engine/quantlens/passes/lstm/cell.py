"""A cell's parameters, as pieces of the source's constants."""

import hashlib
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from quantlens.graph import Array, Tensor
from quantlens.passes.lstm.cuts import small_values

# In the kernel's order.
GATES = ("input", "forget", "cell", "output")


class Block(NamedTuple):
    """A rectangle of a weight matrix."""

    tensor: Tensor
    rows: range
    columns: range

    @property
    def size(self) -> int:
        return len(self.rows) * len(self.columns)

    def values(self) -> Array:
        rows, columns = self.rows, slice(self.columns.start, self.columns.stop)
        pieces = []
        for held, slab in self.tensor.slabs():
            first = held.start or 0
            wanted = slice(max(rows.start - first, 0), max(rows.stop - first, 0))
            pieces.append(slab[wanted, columns].copy())
        return np.concatenate(pieces)

    def equals(self, other: "Block") -> bool:
        """Some exporters store the shared weights once for each step."""
        one, two = self.tensor, other.tensor
        same_place = (one.shape, self.rows, self.columns) == (two.shape, other.rows, other.columns)
        return same_place and (one.data is two.data or _digest(one) == _digest(two))


class Offset(NamedTuple):
    """A run of a constant that is added to a gate. A single value serves every cell."""

    tensor: Tensor
    run: range

    def values(self) -> Array:
        values = small_values(self.tensor).reshape(-1)
        return values if values.size == 1 else values[self.run.start : self.run.stop]


class Gate(NamedTuple):
    inputs: tuple[Block, ...]  # Side by side, where the cell's input comes in parts.
    recurrent: Block | None  # A first step may have had its product folded away.
    offsets: tuple[Offset, ...]

    @property
    def units(self) -> int:
        return len(self.inputs[0].rows)

    def matrices(self) -> Iterator[tuple[Block, ...]]:
        yield self.inputs
        if self.recurrent:
            yield (self.recurrent,)

    def bias(self) -> Array:
        return sum((offset.values() for offset in self.offsets), np.zeros(self.units, np.float32))

    def has_weights_of(self, other: "Gate") -> bool:
        """As far as this gate has any."""
        return all(
            len(own) == len(others) and all(map(Block.equals, own, others))
            for own, others in zip(self.matrices(), other.matrices(), strict=False)
        )


# By the names in GATES. A first step may lack the forget gate.
Cell = Mapping[str, Gate]


def _digest(tensor: Tensor) -> bytes:
    data = tensor.data
    assert data is not None
    return data.memo("digest", lambda: hashlib.sha256(data.read().data).digest())
