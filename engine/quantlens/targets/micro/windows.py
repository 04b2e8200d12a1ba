"""How a convolution's windows lie over its input, and which of CMSIS-NN's paths that takes."""

from typing import NamedTuple

from quantlens.graph import Graph, Operator
from quantlens.targets.target import operand

VALID = 1
# With more input channels, and no stride over 2, TRANSPOSE_CONV runs as a plain convolution.
_MOST_CHANNELS_BY_ROWS = 16


class Axis(NamedTuple):
    """Height or width. `size` is the input's and `steps` the output's, unless transposed."""

    size: int
    steps: int
    taps: int
    stride: int
    is_padded: bool

    @property
    def overhang(self) -> int:
        """How far the windows reach past both ends together; negative if they stop short."""
        return (self.steps - 1) * self.stride + self.taps - self.size

    @property
    def before(self) -> int:
        return max(self.overhang, 0) // 2 if self.is_padded else 0

    @property
    def uncropped(self) -> int:
        """What a transposed convolution writes with no padding."""
        return (self.steps - 1) * self.stride + max(self.taps, self.stride)


def axes_of(operator: Operator, graph: Graph) -> tuple[Axis, Axis] | None:
    """None if a shape is missing."""
    is_transposed = operator.kind == "TRANSPOSE_CONV"
    ends = operand(operator, 2 if is_transposed else 0, graph), graph.tensors[operator.outputs[0]]
    wide, narrow = ends[::-1] if is_transposed else ends
    shapes = wide.shape, narrow.shape, operand(operator, 1, graph).shape
    if any(len(shape) != 4 for shape in shapes):
        return None
    is_padded = operator.option("padding") != VALID

    def axis(index: int, stride: str) -> Axis:
        size, steps, taps = (shape[index] for shape in shapes)
        return Axis(size, steps, taps, max(operator.option(stride), 1), is_padded)

    return axis(1, "strideH"), axis(2, "strideW")


def groups_of(operator: Operator, graph: Graph) -> int:
    if operator.kind != "CONV_2D" or not axes_of(operator, graph):
        return 1
    return operand(operator, 0, graph).shape[3] // max(operand(operator, 1, graph).shape[3], 1)


def by_rows(operator: Operator, graph: Graph) -> tuple[Axis, Axis] | None:
    """The axes of a TRANSPOSE_CONV that the int8 kernel sums in a rolling buffer of rows."""
    axes = axes_of(operator, graph) if operator.kind == "TRANSPOSE_CONV" else None
    if axes is None:
        return None
    is_deep = operand(operator, 2, graph).shape[3] > _MOST_CHANNELS_BY_ROWS
    return None if is_deep and max(each.stride for each in axes) <= 2 else axes


def misplaces_rows(operator: Operator, graph: Graph) -> bool:
    """The kernel drops and writes rows only a whole stride at a time."""
    if not (axes := by_rows(operator, graph)):
        return False
    height = axes[0]
    in_strides = height.steps * height.stride - height.before
    return height.before % height.stride != 0 or not 0 < in_strides <= height.size


def overruns_its_rows(operator: Operator, graph: Graph) -> bool:
    """The buffer's width is worked out from the vertical stride, and has no room for a margin."""
    if not (axes := by_rows(operator, graph)):
        return False
    height, width = axes
    is_too_narrow = width.stride > max(width.taps, height.stride)
    return is_too_narrow or any(each.before + each.size > each.uncropped for each in axes)


def single_row(operator: Operator, graph: Graph) -> Axis | None:
    """The width of a convolution that takes the 1×N path, which only Helium has code for."""
    axes = axes_of(operator, graph) if operator.kind in ("CONV_2D", "DEPTHWISE_CONV_2D") else None
    if axes is None or operator.option("dilationWFactor", 1) != 1:
        return None
    (height, width), channels = axes, operand(operator, 0, graph).shape[3]
    # Helium runs a depthwise convolution of one channel as a plain one.
    is_plain = groups_of(operator, graph) == 1 if operator.kind == "CONV_2D" else channels == 1
    is_row = height.size == height.taps == 1 < width.taps
    return width if is_plain and is_row and width.stride * channels % 4 == 0 else None


def misreads_row_end(operator: Operator, graph: Graph) -> bool:
    """The 1×N path takes the first window that passes the row's end to pass it by one."""
    width = single_row(operator, graph)
    if width is None or width.stride == 1 or width.overhang in (0, 1, 2):
        return False
    return width.overhang < 0 or width.overhang % 2 == 1 or (width.before - 1) % width.stride != 0
