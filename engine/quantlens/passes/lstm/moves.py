"""The operators that bring a layer's frames and states into the kernel's shapes, and back."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from quantlens.graph import Operator, Table, TensorId
from quantlens.passes.lstm.layer import Series
from quantlens.passes.lstm.sketch import Sketch, shape_fields


@dataclass
class Moves:
    """Each writes `into` a tensor of the source if given one, and else into a new one."""

    sketch: Sketch
    anchor: Operator
    stem: TensorId

    def shape(self, id: TensorId) -> tuple[int, ...]:
        return self.sketch.tensors[id].free_shape

    def rows(self, id: TensorId) -> tuple[int, int]:
        """Its shape as a matrix."""
        tensor = self.sketch.tensors[id]
        *leading, width = tensor.shape or (1,)
        return -1 if -1 in tensor.free_shape[:-1] else math.prod(leading), width

    def declare(self, id: TensorId, shape: Sequence[int]) -> TensorId:
        """A loop's results may have been left with a free length, which is now known."""
        if self.shape(id) != tuple(shape) and self.shape(id).count(-1) > list(shape).count(-1):
            self.sketch.added[id] = replace(self.sketch.tensors[id], **shape_fields(shape))
        return id

    def move(
        self,
        kind: str,
        sources: Sequence[TensorId],
        shape: Sequence[int],
        arguments: Sequence[Sequence[int]] = (),
        options: Table | None = None,
        *,
        label: str,
        into: TensorId | None = None,
    ) -> TensorId:
        sketch = self.sketch
        if into is None:
            dtype = sketch.tensors[sources[0]].dtype
            into = sketch.tensor(self.stem, label, shape, dtype, holds=sources)
        indices = [sketch.indices(into, "indices", each) for each in arguments]
        sketch.operator(
            self.anchor, kind, [*sources, *indices], [self.declare(into, shape)], options
        )
        return into

    def reshape(
        self, id: TensorId, shape: Sequence[int], label: str, into: TensorId | None = None
    ) -> TensorId:
        if into is None and self.shape(id) == tuple(shape):
            return id
        return self.move("RESHAPE", [id], shape, [shape], label=label, into=into)

    def copy(self, matrix: TensorId, into: TensorId) -> None:
        """Into a tensor with the same rows, whatever its dimensions of size 1."""
        tensor, (batch, _) = self.sketch.tensors[into], self.rows(matrix)
        shape = list(tensor.shape)
        if batch < 0:
            free = [axis for axis, size in enumerate(tensor.free_shape[:-1]) if size < 0]
            shape[free[-1] if free else -2] = -1
        self.reshape(matrix, shape, "", into)

    def reverse(self, series: Series, label: str, into: TensorId | None = None) -> TensorId:
        id = series.tensor
        return self.move(
            "REVERSE_V2", [id], self.shape(id), [[series.axis]], label=label, into=into
        )

    def swap_axes(self, id: TensorId, label: str, into: TensorId | None = None) -> TensorId:
        first, second, width = self.shape(id)
        shape = second, first, width
        if 1 in (first, second):
            return self.reshape(id, shape, label, into)
        return self.move("TRANSPOSE", [id], shape, [[1, 0, 2]], label=label, into=into)

    def frame_shape(self, series: Series) -> tuple[int, int]:
        shape = self.shape(series.tensor)
        return shape[1 - series.axis], shape[2]

    def last_frame(self, series: Series, into: TensorId | None) -> TensorId:
        id, axis, _ = series
        steps, shape = self.shape(id)[axis], self.frame_shape(series)
        if steps == 1:
            return self.reshape(id, shape, "last", into)
        start = [steps - 1 if each == axis else 0 for each in range(3)]
        others = 0b111 ^ 1 << axis
        masks = {"beginMask": others, "endMask": others, "shrinkAxisMask": 1 << axis}
        arguments = start, [each + 1 for each in start], [1, 1, 1]
        options = Table("StridedSliceOptions", masks)
        return self.move("STRIDED_SLICE", [id], shape, arguments, options, label="last", into=into)

    def unpack(self, series: Series, earlier: Sequence[TensorId]) -> None:
        """Into the frames before the last."""
        shape = self.frame_shape(series)
        frames = [
            id if len(self.shape(id)) == 2 else self.sketch.tensor(id, "rows", shape, holds=[id])
            for id in earlier
        ]
        frames.append(self.sketch.tensor(self.stem, "unread", shape, holds=[series.tensor]))
        options = Table("UnpackOptions", {"num": len(frames), "axis": series.axis})
        self.sketch.operator(self.anchor, "UNPACK", [series.tensor], frames, options)
        for frame, id in zip(frames, earlier, strict=False):
            if frame != id:
                self.copy(frame, id)

    def pack(self, frames: Sequence[Sequence[TensorId]], axis: int) -> TensorId:
        """A series of frames, each given as its parts."""
        joined = [self._joined(parts, step) for step, parts in enumerate(frames)]
        shape = list(self.rows(joined[0]))
        shape.insert(axis, len(frames))
        if len(joined) == 1:
            return self.reshape(joined[0], shape, "input")
        matrices = [
            self.reshape(id, self.rows(id), f"rows_{step}") for step, id in enumerate(joined)
        ]
        options = Table("PackOptions", {"valuesCount": len(frames), "axis": axis})
        return self.move("PACK", matrices, shape, options=options, label="input")

    def _joined(self, parts: Sequence[TensorId], step: int) -> TensorId:
        if len(parts) == 1:
            return parts[0]
        matrices = [self.reshape(id, self.rows(id), f"part_{step}") for id in parts]
        shape = self.rows(parts[0])[0], sum(self.rows(id)[1] for id in parts)
        options = Table("ConcatenationOptions", {"axis": 1})
        return self.move("CONCATENATION", matrices, shape, options=options, label=f"frame_{step}")
