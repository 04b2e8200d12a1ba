"""The values that integer weights can take, laid over a layer's matrices."""

from dataclasses import dataclass, replace

import numpy as np

from quantlens.graph import Array, Encoding, Params
from quantlens.graph.ranges import LIMITS

# A scale stays above this share of the planned one, which may have been widened for a bias.
_LEAST_SHARE = 0.4


@dataclass(frozen=True)
class Grid:
    planned: Encoding
    scale: Array  # Groups × outputs × blocks; the first two are 1 where one scale serves all.
    block: int

    @classmethod
    def of(cls, planned: Encoding, shape: tuple[int, ...]) -> "Grid":
        params = planned.params
        assert params is not None
        one_scale = not params.block_size and params.scale.min() == params.scale.max()
        scale = (
            params.scale.flat[0].reshape(1, 1, 1)
            if one_scale
            else params.scale.reshape(*shape[:2], -1)
        )
        return cls(planned, scale, params.block_size or shape[2])

    @property
    def _zero_point(self) -> int:
        return int(self.planned.params.zero_point[0]) if self.planned.params else 0

    @property
    def has_blocks(self) -> bool:
        return bool(self.planned.params and self.planned.params.block_size)

    @property
    def limits(self) -> tuple[int, int]:
        """In steps from the zero point. Only the kernels for blocks take the lowest integer."""
        lowest, highest = LIMITS[self.planned.dtype]
        if self.has_blocks:
            return lowest, highest
        return (-highest if lowest else -self._zero_point), highest - self._zero_point

    @property
    def encoding(self) -> Encoding:
        params = self.planned.params
        assert params is not None
        scale = np.resize(self.scale, params.scale.shape).astype(np.float32)
        return Encoding(
            self.planned.dtype, Params(scale, params.zero_point, params.axis, params.block_size)
        )

    def scales_of(self, shape: tuple[int, ...]) -> Array:
        """The scale of each weight."""
        if self.scale.shape[2] == 1:
            return np.broadcast_to(self.scale, shape)
        return np.repeat(self.scale, self.block, axis=2)

    def stored(self, steps: Array) -> Array:
        return np.asarray(
            steps + self._zero_point, np.uint8 if self.planned.dtype == "uint8" else np.int8
        )

    def covering(self, weights: Array) -> "Grid":
        """With the scales that reach the extremes of these weights."""
        lowest, highest = self.limits
        needed = np.maximum(weights / max(highest, 1), weights / min(lowest, -1))
        needed = needed.reshape(*weights.shape[:2], -1, self.block).max(3)
        needed = needed.max(keepdims=True) if self.scale.size == 1 else needed
        return self._with(np.maximum(needed, self.scale * _LEAST_SHARE))

    def shrunk(self, factors: Array | float) -> "Grid":
        """By one factor, or by one for each output or for each scale."""
        return self._with(self.scale * factors)

    def by_scale(self, values: Array) -> Array:
        """Sum values for each output, as groups × outputs × 1, over those that share a scale."""
        return np.asarray(values.sum(keepdims=True) if self.scale.size == 1 else values)

    def _with(self, scale: Array) -> "Grid":
        if self.has_blocks:
            half = np.finfo(np.float16)
            scale = np.clip(scale, half.smallest_subnormal, half.max).astype(np.float16)
        return replace(self, scale=scale.astype(np.float32))
