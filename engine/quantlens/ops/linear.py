"""A layer seen as matrices: for each group of channels, `outputs = patches @ weights.T`."""

from dataclasses import dataclass

import numpy as np

from quantlens.graph import Array, Graph, Operator
from quantlens.ops.table import spec_for

_SAME = 0


@dataclass(frozen=True)
class Linear:
    shape: tuple[int, ...]  # Of the weights, as they are stored.
    channel_axis: int  # Their axis of output channels.
    groups: int = 1
    # Height and width, for a convolution.
    strides: tuple[int, int] | None = None
    dilations: tuple[int, int] = (1, 1)
    pads: bool = False

    @property
    def inputs(self) -> int:
        """The length of a patch."""
        return int(np.prod(self.shape)) // self.shape[self.channel_axis]

    def matrices(self, weights: Array) -> Array:
        """Groups × outputs × inputs, from anything in the weights' shape."""
        return np.moveaxis(weights, self.channel_axis, 0).reshape(self.groups, -1, self.inputs)

    def weights(self, matrices: Array) -> Array:
        moved = np.moveaxis(np.broadcast_to(0, self.shape), self.channel_axis, 0).shape
        return np.moveaxis(matrices.reshape(moved), 0, self.channel_axis)

    def patch_count(self, shape: tuple[int, ...]) -> int:
        if self.strides is None:
            return int(np.prod(shape)) // self.inputs
        return shape[0] * len(self._taps(shape, 0)) * len(self._taps(shape, 1))

    def patches(self, input: Array, picked: Array) -> Array:
        """Groups × patches × inputs, for the patches with these numbers."""
        if self.strides is None:
            return input.reshape(1, -1, self.inputs)[:, picked]
        rows, columns = self._taps(input.shape, 0), self._taps(input.shape, 1)
        image, row, column = np.unravel_index(picked, (len(input), len(rows), len(columns)))
        ys, xs = rows[row][:, :, None], columns[column][:, None, :]
        taps = input[image[:, None, None], ys, xs] * ((ys >= 0) & (xs >= 0))[..., None]
        return self._grouped(taps)

    def mean_patch(self, means: Array, shape: tuple[int, ...]) -> Array:
        """Groups × inputs, from the means of the last axis of an input of this shape."""
        if self.strides is None:
            return np.resize(means, (1, self.inputs))
        rows, columns = ((self._taps(shape, axis) >= 0).mean(0) for axis in (0, 1))
        return self._grouped(np.multiply.outer(np.outer(rows, columns), means)[None])[:, 0]

    def _grouped(self, taps: Array) -> Array:
        count, height, width, _ = taps.shape
        split = taps.reshape(count, height * width, self.groups, -1)
        return split.transpose(2, 0, 1, 3).reshape(self.groups, count, -1)

    def _taps(self, shape: tuple[int, ...], axis: int) -> Array:
        """For each output position along an axis, the input position of each tap; -1 is padding."""
        assert self.strides is not None
        size, stride = shape[1 + axis], self.strides[axis]
        offsets = np.arange(self.shape[1 + axis]) * self.dilations[axis]
        count = -(-(size if self.pads else size - offsets[-1]) // stride)
        before = max((count - 1) * stride + offsets[-1] + 1 - size, 0) // 2
        taps = np.add.outer(np.arange(max(count, 1)) * stride - before, offsets)
        return np.where((taps >= 0) & (taps < size), taps, -1)


def can_shift_bias(operator: Operator, graph: Graph) -> bool:
    """Whether a layer has a plain float bias in slot 2, or can be given one there."""
    bias = graph.tensors.get(str(operator.input(2)))
    return spec_for(operator).biases == (2,) and (not bias or (bias.is_float and bias.has_values))


def as_linear(operator: Operator, graph: Graph) -> Linear | None:
    """For the layers that read their input in slot 0 and plain float weights in slot 1."""
    input, weights = (graph.tensors.get(str(operator.input(slot))) for slot in (0, 1))
    if not (input and weights and input.is_float and weights.is_float and weights.has_values):
        return None
    shape = weights.shape
    if operator.kind == "FULLY_CONNECTED" and len(shape) == 2 and weights.size:
        return Linear(shape, 0)
    if operator.kind == "BATCH_MATMUL" and len(shape) >= 2 and not operator.option("adjX"):
        is_one_matrix = 0 < weights.size == shape[-1] * shape[-2]
        channel_axis = len(shape) - (2 if operator.option("adjY") else 1)
        return Linear(shape, channel_axis) if is_one_matrix else None
    is_depthwise = operator.kind == "DEPTHWISE_CONV_2D"
    if (is_depthwise or operator.kind == "CONV_2D") and len(shape) == len(input.shape) == 4:
        channels = input.shape[3]
        if not weights.size or not channels:
            return None
        groups = channels if is_depthwise else max(channels // shape[3], 1)
        remainders = (
            [shape[3] % groups] if is_depthwise else [channels % shape[3], shape[0] % groups]
        )
        if any(remainders):
            return None  # The input's shape is stale.
        return Linear(
            shape,
            channel_axis=3 if is_depthwise else 0,
            groups=groups,
            strides=(operator.option("strideH") or 1, operator.option("strideW") or 1),
            dilations=(
                operator.option("dilationHFactor", 1),
                operator.option("dilationWFactor", 1),
            ),
            pads=operator.option("padding") == _SAME,
        )
    return None
