"""What a task is recognised from: the float graph, a few of its results, and the settings."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from quantlens._util import text
from quantlens._util.errors import InputError
from quantlens.formats.metadata import class_names
from quantlens.graph import Array, Graph, Operator, Subgraph, Tensor, TensorId

# Operators that change the type or the arrangement of their first input, but not what it means.
REARRANGERS = frozenset(
    {"CAST", "DEQUANTIZE", "EXPAND_DIMS", "QUANTIZE", "RESHAPE", "SQUEEZE", "TRANSPOSE"}
)
_RESIZERS = frozenset({"RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"})
_SMALLEST_IMAGE = 16


@dataclass(frozen=True)
class TaskOptions:
    """The `task.*` settings. Each default means automatic."""

    output: str | None = None  # The name or the position of the only output to judge.
    threshold: float | None = None  # The probability from which something counts as found.
    strides: tuple[int, ...] = ()  # Of a detector's grids, in the order of its anchors.
    anchors_per_cell: tuple[int, ...] = ()  # One count for each stride.
    anchors: tuple[float, ...] = ()  # YOLOv5's widths and heights in pixels, finest grid first.


class Example(NamedTuple):
    """One run of the float model, with reals for quantized tensors."""

    inputs: Sequence[Array]
    outputs: Sequence[Array]


class ImageShape(NamedTuple):
    height: int
    width: int
    channels: int
    channels_first: bool


@dataclass(frozen=True, eq=False)
class Output:
    """One output, with what the graph and the examples say about it."""

    position: int
    tensor: Tensor
    shape: tuple[int, ...]  # As it ran, since a file may store none.
    examples: tuple[Array, ...]
    source: Operator | None  # The operator that computes it, behind any that only rearrange.
    class_names: tuple[str, ...]

    @property
    def kind(self) -> str:
        return self.source.display_kind if self.source else ""

    @property
    def is_real(self) -> bool:
        """Whether it holds measurements, as opposed to indices, flags or strings."""
        is_index = self.kind in ("ARG_MAX", "ARG_MIN")
        return ("float" in self.tensor.dtype or self.tensor.is_quantized) and not is_index

    @property
    def sides(self) -> tuple[int, ...]:
        """The dimensions of one sample that are not 1."""
        return tuple(size for size in self.shape[1:] or self.shape if size != 1)

    @cached_property
    def values(self) -> Array:
        """The finite values of all examples, thinned out if they are very many."""
        kept = [np.ravel(each)[:: each.size // 100_000 | 1] for each in self.examples]
        values = np.concatenate([np.empty(0), *kept])
        return np.asarray(values[np.isfinite(values)])

    @property
    def is_probability(self) -> bool:
        """Whether it lies within 0 and 1, by its operator or else by the examples."""
        if self.kind in ("LOGISTIC", "SOFTMAX"):
            return True
        return bool(self.values.size and self.values.min() >= 0 and self.values.max() <= 1)

    def rows(self, width: int) -> Array:
        """The examples, as rows of this width."""
        rows = (np.reshape(each, (-1, width)) for each in self.examples if each.size % width == 0)
        joined: Array = np.concatenate([np.empty((0, width)), *rows])
        return np.nan_to_num(joined, posinf=0, neginf=0)

    def describe(self) -> str:
        return f"output {self.position} ({text.shape(self.shape)})"


@dataclass(frozen=True, eq=False)
class Evidence:
    graph: Graph
    entry: int  # The subgraph's index.
    examples: Sequence[tuple[Sequence[Array], Sequence[Array]]] = ()  # Up to 8 of `Example`.
    options: TaskOptions = field(default_factory=TaskOptions)
    state_outputs: Collection[int] = ()  # The positions of outputs that are only fed back.
    has_class_labels: bool = False  # Whether the data gives each sample a class.

    @property
    def subgraph(self) -> Subgraph:
        return self.graph.subgraphs[self.entry]

    @cached_property
    def outputs(self) -> list[Output]:
        """Those to judge. A bare recurrent cell has nothing but its state, so that is judged."""
        positions = range(len(self.subgraph.outputs))
        if self.options.output is not None:
            return [self._output(self._position_of(self.options.output))]
        judged = [position for position in positions if position not in self.state_outputs]
        return [self._output(position) for position in judged or positions]

    @cached_property
    def image(self) -> ImageShape | None:
        """The shape of the first input that is an image."""
        for position, id in enumerate(self.subgraph.inputs):
            shape = self.graph.tensors[id].shape
            if self.examples:
                shape = np.shape(self.examples[0][0][position])
            if len(shape) != 4:
                continue
            if shape[3] <= 4 and min(shape[1:3]) >= _SMALLEST_IMAGE:
                return ImageShape(shape[1], shape[2], shape[3], channels_first=False)
            if shape[1] <= 4 and min(shape[2:]) >= _SMALLEST_IMAGE:
                return ImageShape(shape[2], shape[3], shape[1], channels_first=True)
        return None

    def as_map(self, shape: Sequence[int]) -> ImageShape | None:
        """A tensor's layout, if it covers the input image at some scale."""
        image = self.image
        if image is None or len(shape) not in (3, 4):
            return None
        if len(shape) == 3:
            layouts = [ImageShape(shape[1], shape[2], 1, channels_first=False)]
        else:
            layouts = [
                ImageShape(shape[1], shape[2], shape[3], channels_first=False),
                ImageShape(shape[2], shape[3], shape[1], channels_first=True),
            ]
        fitting = [each for each in layouts if _covers(each, image)]
        # Where both orders fit, the input's is the likelier.
        return min(fitting, key=lambda it: it.channels_first != image.channels_first, default=None)

    def source(self, id: TensorId | None) -> Operator | None:
        """The operator that computes a tensor, behind any that only rearrange or resize it."""
        writer = self.graph.writers.get(id or "")
        while writer and writer.kind in REARRANGERS | _RESIZERS:
            writer = self.graph.writers.get(writer.inputs[0] or "")
        return writer

    def _output(self, position: int) -> Output:
        tensor = self.graph.tensors[self.subgraph.outputs[position]]
        examples = tuple(np.asarray(outputs[position]) for _, outputs in self.examples)
        shape = examples[0].shape if examples else tensor.shape
        names = tuple(class_names(self.graph, tensor.id) or ())
        return Output(position, tensor, shape, examples, self.source(tensor.id), names)

    def _position_of(self, name: str) -> int:
        outputs = self.subgraph.outputs
        for id in self.graph.names.get(name, [name]):
            if id in outputs:
                return outputs.index(id)
        if name.isdecimal() and int(name) < len(outputs):
            return int(name)
        known = text.listing(repr(self.graph.tensors[id].name) for id in outputs)
        raise InputError(f"task.output names {name!r}, but the model's outputs are {known}.")


def _covers(layout: ImageShape, image: ImageShape) -> bool:
    """Whether it has the image's proportions, but for the rounding of a strided size."""
    if min(layout.height, layout.width) < 2:
        return False
    across = layout.height * image.width / image.height
    return abs(across - layout.width) <= max(image.width / image.height, 1) - 1e-6
