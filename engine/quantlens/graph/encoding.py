"""How a tensor's values are stored: an element type and, for integers, the way back to reals."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from quantlens._util import text

Array = NDArray[Any]

# Types that NumPy holds as the file does. Others, such as strings, are carried as bytes.
NUMPY_TYPES = frozenset(
    {"bool", "complex64", "complex128", "float16", "float32", "float64"}
    | {f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}
)
BITS = {name: np.dtype(name).itemsize * 8 for name in NUMPY_TYPES} | {"int4": 4}


def stored_size(dtype: str, elements: int) -> int:
    return (elements * BITS[dtype] + 7) // 8


@dataclass(frozen=True, eq=False)
class Params:
    """`real = scale * (stored - zero_point)`, for the whole tensor, each channel or each block."""

    scale: Array  # float32, as the file holds it.
    zero_point: Array
    axis: int = 0
    block_size: int = 0  # If set, `scale` has a row of blocks for each row of the tensor.

    @classmethod
    def of(cls, scale: float, zero_point: int) -> Self:
        return cls(np.array([scale], np.float32), np.array([zero_point], np.int64))

    @cached_property
    def largest_scale(self) -> float:
        return float(self.scale[0] if self.scale.shape == (1,) else self.scale.max())

    def describe(self) -> str:
        if self.scale.size == 1:
            return f"scale {text.number(self.largest_scale)}, zero point {self.zero_point[0]}"
        least = text.number(float(self.scale.min()))
        return f"{self.scale.size:,} scales from {least} to {text.number(self.largest_scale)}"

    @cached_property
    def _identity(self) -> tuple[bytes, bytes, int, int]:
        return self.scale.tobytes(), self.zero_point.tobytes(), self.axis, self.block_size

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Params) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)


class Encoding(NamedTuple):
    dtype: str
    params: Params | None = None

    def to_json(self) -> dict[str, Any]:
        if self.params is None:
            return {"type": self.dtype, "scale": None, "zero_point": None}
        scales = [text.finite(scale) for scale in self.params.scale.reshape(-1).tolist()]
        zero_points = np.resize(self.params.zero_point, len(scales)).tolist()
        return {"type": self.dtype, "scale": scales, "zero_point": zero_points}


FLOAT = Encoding("float32")
