"""A tensor, and access to a constant's values."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from quantlens.graph.constant import ComputedConstant, Constant
from quantlens.graph.encoding import NUMPY_TYPES, Array, Encoding, Params, stored_size

if TYPE_CHECKING:
    from quantlens.graph.operator import Table

# "subgraph:index" in the source file; a new tensor adds "/label" to the id that it came from.
# An id stands for a value: statistics are kept by id, so a pass that changes what a tensor
# computes must give it a new one.
TensorId = str


@dataclass(frozen=True, eq=False)
class Tensor:
    id: TensorId
    name: str
    dtype: str
    shape: tuple[int, ...]
    shape_signature: tuple[int, ...] | None = None  # -1 marks a free dimension.
    data: Constant | None = None
    params: Params | None = None
    stored_range: tuple[Array, Array] | None = None  # Minima and maxima left by a converter.
    details: "Table | None" = None  # Blockwise and custom quantization.
    is_variable: bool = False
    sparsity: "Table | None" = None  # The index of a sparse constant.
    carried: Mapping[str, Any] = field(default_factory=dict)  # Schema fields we only pass on.

    @classmethod
    def constant(cls, id: TensorId, name: str, values: Array) -> Self:
        return cls(id, name, values.dtype.name, values.shape, data=ComputedConstant.holding(values))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def free_shape(self) -> tuple[int, ...]:
        """The shape with -1 for free dimensions. As in LiteRT, their ranks must agree."""
        signature = self.shape_signature
        return signature if signature and len(self.shape) in (0, len(signature)) else self.shape

    @property
    def encoding(self) -> Encoding:
        return Encoding(self.dtype, self.params if self.is_quantized else None)

    @property
    def is_float(self) -> bool:
        return self.dtype == "float32"

    @property
    def is_quantized(self) -> bool:
        return "int" in self.dtype and (self.params is not None or self.details is not None)

    @property
    def has_values(self) -> bool:
        """Whether `values` and `slabs` can be called."""
        decodable = self.dtype in NUMPY_TYPES or self.dtype == "int4"
        packed = self.sparsity is not None or "compressionType" in self.carried
        return self.data is not None and decodable and not packed

    def values(self) -> Array:
        """A constant's stored values, all at once."""
        assert self.data is not None
        stored = self.data.read()[: stored_size(self.dtype, self.size)]
        if self.dtype == "int4":
            pairs = stored.view(np.int8)
            stored = np.stack([(pairs << 4) >> 4, pairs >> 4], axis=1).reshape(-1)[: self.size]
            return stored.reshape(self.shape)
        return stored.view(self.dtype).reshape(self.shape)

    def slabs(self) -> Iterator[tuple[slice, Array]]:
        """A constant's values, a few rows at a time, so that memory stays bounded."""
        assert self.data is not None
        exact = self.data.nbytes == stored_size(self.dtype, self.size)
        if self.dtype == "int4" or not self.shape or not self.size or not exact:
            yield slice(None), np.atleast_1d(self.values())
            return
        start = 0
        for piece in self.data.chunks(self.data.nbytes // self.shape[0]):
            slab = piece.view(self.dtype).reshape(-1, *self.shape[1:])
            yield slice(start, start + len(slab)), slab
            start += len(slab)
