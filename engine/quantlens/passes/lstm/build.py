"""The fused operator for a layer, with what sets its states and reads its results."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from quantlens.graph import Table, TensorId
from quantlens.passes.lstm.cuts import Cut, cut_of, unreshaped
from quantlens.passes.lstm.layer import Layer, Series, State, is_zero, series_of
from quantlens.passes.lstm.moves import Moves
from quantlens.passes.lstm.parameters import Parameters
from quantlens.passes.lstm.sketch import Sketch

# Also for a single step: TFLite Micro has no other LSTM.
FUSED_KIND = "UNIDIRECTIONAL_SEQUENCE_LSTM"
_TANH = 4
_BROADCAST_VERSION = 2  # The runtime refuses 1.


class Built(NamedTuple):
    input: TensorId
    output: Series
    h: TensorId
    c: TensorId


class LayerBuilder:
    """Builds the layers of one subgraph, each after those that it reads."""

    def __init__(self, sketch: Sketch) -> None:
        self._sketch = sketch
        self._frames: dict[TensorId, Cut] = {}  # Where each step's h now lies.
        self.parameters = Parameters(sketch)
        self.built: dict[Layer, Built] = {}

    def build(self, layer: Layer) -> None:
        sketch, moves = self._sketch, Moves(self._sketch, layer.anchor, layer.stem)
        input = self._input(layer, moves)
        units = layer.cell["input"].units
        if layer.keeps_state:
            h, c = str(layer.initial_h), str(layer.initial_c)
        else:
            shape = moves.frame_shape(input)[0], units
            size = _size_of_state(moves, input, shape)
            h = _state(moves, "output_state", layer.initial_h, layer.held_h, shape, size)
            c = _state(moves, "cell_state", layer.initial_c, layer.held_c, shape, size)

        output = _output(moves, layer, input, units)
        inputs = [input.tensor, *self.parameters.slots(layer.cell), h, c, *[None] * 4]
        fields = {"fusedActivationFunction": _TANH, "timeMajor": input.axis == 0}
        options = Table("UnidirectionalSequenceLSTMOptions", fields)
        sketch.operator(layer.anchor, FUSED_KIND, inputs, [output.tensor], options)
        self.built[layer] = Built(input.tensor, output, h, c)
        _write_results(moves, layer, output, c)
        for step, id in enumerate(
            (*layer.earlier_h, *layer.final_h[:1]) if layer.earlier_h else ()
        ):
            self._frames[id] = Cut(output.tensor, output.axis, step, step + 1)

    def _input(self, layer: Layer, moves: Moves) -> Series:
        if isinstance(layer.input, Layer):
            return self.built[layer.input].output
        if isinstance(layer.input, Series):
            series = layer.input
        else:
            axis = layer.all_h[0].axis if layer.all_h else 0
            series = self._series_of(layer.input, moves) or Series(
                moves.pack(layer.input, axis), axis
            )
        return Series(moves.reverse(series, "input"), series.axis) if series.backwards else series

    def _series_of(self, frames: Sequence[tuple[TensorId, ...]], moves: Moves) -> Series | None:
        """The tensor that these are all the frames of, which saves taking it apart."""
        graph = self._sketch.graph
        if len(frames[0]) > 1:
            return None
        origins = [unreshaped(graph, frame) for (frame,) in frames]
        if len(origins) == 1:
            shape = moves.shape(origins[0])
            return (
                Series(origins[0], shape.index(1)) if len(shape) == 3 and 1 in shape[:2] else None
            )
        cuts = [self._frames.get(id) or cut_of(graph, id) for id in origins]
        return series_of(cuts, self._sketch.tensors)


def _size_of_state(moves: Moves, input: Series, shape: tuple[int, int]) -> TensorId:
    sketch, (batch, units) = moves.sketch, shape
    if batch >= 0:
        return sketch.indices(moves.stem, "state_shape", shape)
    # The runtime works these three out while it prepares, so the variables keep a fixed place.
    sizes = sketch.tensor(moves.stem, "input_shape", [3], "int32")
    options = Table("ShapeOptions", {"outType": 2})
    sketch.operator(moves.anchor, "SHAPE", [input.tensor], [sizes], options)
    arguments = [1 - input.axis], [2 - input.axis], [1]
    options = Table("StridedSliceOptions", {})
    rows = moves.move("STRIDED_SLICE", [sizes], [1], arguments, options, label="batch")
    options = Table("ConcatenationOptions", {})
    return moves.move("CONCATENATION", [rows], [2], [[units]], options, label="state_shape")


def _state(
    moves: Moves,
    label: str,
    initial: State,
    held: Sequence[TensorId],
    shape: tuple[int, int],
    size: TensorId,
) -> TensorId:
    """A variable that is set on every call. A copy of a constant would be made only once."""
    sketch = moves.sketch
    if isinstance(initial, str) and is_zero(initial, sketch.graph):
        initial = None
    if isinstance(initial, str):
        source = moves.reshape(initial, moves.rows(initial), f"{label}_rows")
    else:
        values = np.zeros(1, np.float32) if initial is None else initial
        source = sketch.constant(moves.stem, f"initial_{label}", values)
    state = sketch.tensor(moves.stem, label, shape, holds=[*held, source], is_variable=True)
    sketch.operator(moves.anchor, "BROADCAST_TO", [source, size], [state], None, _BROADCAST_VERSION)
    return state


def _output(moves: Moves, layer: Layer, input: Series, units: int) -> Series:
    sketch, shape = moves.sketch, (*moves.shape(input.tensor)[:2], units)
    for series in layer.all_h:
        if (series.axis, series.backwards) == (input.axis, False):
            stored = sketch.stored_range([series.tensor, *layer.held_h])
            sketch.added[series.tensor] = replace(
                sketch.tensors[series.tensor], stored_range=stored
            )
            moves.declare(series.tensor, shape)
            return series
    return Series(sketch.tensor(layer.stem, "lstm", shape, holds=layer.held_h), input.axis)


def _write_results(moves: Moves, layer: Layer, output: Series, c: TensorId) -> None:
    """All of them: those that nothing reads are dropped afterwards."""
    sketch = moves.sketch
    for position, series in enumerate(layer.all_h):
        id, into = output.tensor, series.tensor
        if series.axis != output.axis:
            id = moves.swap_axes(id, f"swapped_{position}", None if series.backwards else into)
        if series.backwards:
            moves.reverse(Series(id, series.axis), "", into)
        elif id != into:
            moves.reshape(id, moves.shape(id), "", into)
    if layer.earlier_h:
        moves.unpack(output, layer.earlier_h)

    def matrix_among(ids: Sequence[TensorId]) -> TensorId | None:
        return next((id for id in ids if len(moves.shape(id)) == 2), None)

    last_h = moves.last_frame(output, matrix_among(layer.final_h))
    last_c = matrix_among(layer.final_c) or sketch.tensor(c, "last", moves.rows(last_h), holds=[c])
    # Only reading the output too ties this to the LSTM: XNNPACK could run a plain copy first.
    always = sketch.constant(layer.stem, "true", np.ones(1, bool))
    sketch.operator(layer.anchor, "SELECT_V2", [always, c, last_h], [last_c])
    for last, ids in (last_h, layer.final_h), (last_c, layer.final_c):
        for id in ids:
            if id != last:
                moves.copy(last, id)
