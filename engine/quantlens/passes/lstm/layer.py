"""What recognition hands to the rewrite: a cell, its steps, and the tensors at its edges."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from quantlens.graph import Array, Graph, Operator, Tensor, TensorId
from quantlens.passes.base import Match
from quantlens.passes.lstm.cell import Cell
from quantlens.passes.lstm.cuts import Cut, small_values

# A tensor that carries it in, constant values, or None for zeros.
State = TensorId | Array | None


# The operators whose result is all zeros if the input in this slot is.
_SPREAD_ZEROS = {"BROADCAST_TO": 0, "EXPAND_DIMS": 0, "FILL": 1, "RESHAPE": 0, "TILE": 0}


def is_zero(state: State, graph: Graph) -> bool:
    if not isinstance(state, str):
        return state is None or not state.any()
    while (writer := graph.writers.get(state)) and writer.kind in _SPREAD_ZEROS:
        state = str(writer.inputs[_SPREAD_ZEROS[writer.kind]])
    if writer:
        return writer.kind == "ZEROS_LIKE"
    return graph.tensors[state].has_values and not small_values(graph.tensors[state]).any()


class Series(NamedTuple):
    """A tensor of three dimensions that holds a frame for each step."""

    tensor: TensorId
    axis: int  # Of time: 0 or 1.
    backwards: bool = False


def series_of(frames: Sequence[Cut | None], tensors: Mapping[TensorId, Tensor]) -> Series | None:
    """The series that these are all the frames of, in either order."""
    if frames[0] is None:
        return None
    source, axis, *_ = frames[0]
    shape = tensors[source].free_shape
    forwards = [Cut(source, axis, step, step + 1) for step in range(len(frames))]
    whole = len(shape) == 3 and axis < 2 and shape[axis] == len(frames)
    in_order = frames in (forwards, forwards[::-1])
    return Series(source, axis, frames != forwards) if whole and in_order else None


@dataclass(frozen=True, eq=False, kw_only=True)
class Layer:
    anchor: Operator  # Its place in the running order, and the root of new operators' ids.
    stem: TensorId  # The root of new tensors' ids and names.
    cell: Cell
    steps: int
    # The parts of each step's input, a whole series, or the output of the layer beneath.
    input: "Sequence[tuple[TensorId, ...]] | Series | Layer"
    initial_h: State
    initial_c: State
    keeps_state: bool = False  # The initial states are variables, which last from call to call.

    # The source's tensors that the layer now has to write.
    earlier_h: tuple[TensorId, ...] = ()  # Of each step but the last.
    final_h: tuple[TensorId, ...]
    final_c: tuple[TensorId, ...]
    all_h: tuple[Series, ...] = ()

    # Where the source held the states, for their stored ranges.
    held_h: tuple[TensorId, ...]
    held_c: tuple[TensorId, ...]

    @property
    def results(self) -> tuple[TensorId, ...]:
        return (*self.final_h, *self.final_c, *(series.tensor for series in self.all_h))


@dataclass(frozen=True, eq=False, kw_only=True)
class Fusion(Match):
    subgraph: int
    layers: tuple[Layer, ...]  # More than one where a loop steps through a stack of cells.
