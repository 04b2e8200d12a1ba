"""The rules of the fused recurrent operators, for their inputs and states but not their weights.

Each also reports the states of all its steps, since the graph shows only the last.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from quantlens.calibrate.gradients.call import Call, Rule, all_at_once
from quantlens.calibrate.gradients.rules.lstm_cell import Cell, sigmoid, slope
from quantlens.graph import Array
from quantlens.ops import lstm

_RNN_RECURRENT_WEIGHTS, _RNN_STATE = 2, 4
_HIDDEN = 4  # Among an LSTM's intermediates.


class _Direction(NamedTuple):
    """Where one direction of an operator finds its operands."""

    slots: Mapping[int, int]  # From those of the one-way operator.
    backwards: bool = False
    auxiliary: int = -1  # The slot of a second input.
    auxiliary_weights: int = -1  # The first slot of the weights for that.

    def sources(self, call: Call, gate: int = 0) -> list[tuple[int, Array]]:
        """The slot of each input that drives a gate, with its weights."""
        weights = call.inputs[self.slots[1 + gate]]
        if self.auxiliary not in call.inputs:
            return [(0, weights)]
        if self.auxiliary_weights + gate in call.inputs:
            return [(0, weights), (self.auxiliary, call.inputs[self.auxiliary_weights + gate])]
        # With no weights of its own, the second input is the one that is read backwards.
        # LiteRT's RNN does that only when time comes first, and otherwise ignores it.
        is_read = self.backwards and (call.option("timeMajor") or "LSTM" in call.operator.kind)
        return [(self.auxiliary if is_read else 0, weights)]

    def in_order(self, call: Call, values: Array) -> Array:
        """A view with time first, in the order of the steps."""
        if values.ndim == 2:
            return values[np.newaxis]
        steps = values if call.option("timeMajor") else values.swapaxes(0, 1)
        return steps[::-1] if self.backwards else steps

    def share(self, call: Call, outputs: Sequence[Array], state: int) -> Array:
        """Its part of the outputs or of their gradients, in order."""
        if not call.option("mergeOutputs"):
            return self.in_order(call, outputs[self.backwards])
        merged = self.in_order(call, outputs[0])
        width = call.inputs[self.slots[state]].size // merged.shape[1]
        return merged[..., -width:] if self.backwards else merged[..., :width]

    def pass_back(self, call: Call, gate: int, drive: Array, found: dict[int, Array]) -> None:
        for slot, weights in self.sources(call, gate):
            gradient = found.setdefault(slot, np.zeros_like(call.inputs[slot]))
            self.in_order(call, gradient)[...] += drive @ weights


def _report(call: Call, slot: int, values: Array, gradients: Array) -> None:
    call.hidden.append((str(call.operator.inputs[slot]), values, gradients))


def _lstm(call: Call, *directions: _Direction) -> dict[int, Array]:
    found: dict[int, Array] = {}
    for way in directions:
        operands = {own: call.inputs[at] for own, at in way.slots.items() if at in call.inputs}
        drives = {
            gate: np.sum(
                [way.in_order(call, call.inputs[at]) @ w.T for at, w in way.sources(call, gate)], 0
            )
            for gate in range(4)
            if lstm.INPUT_WEIGHTS + gate in operands
        }
        h, c = way.slots[lstm.OUTPUT_STATE], way.slots[lstm.CELL_STATE]
        g = way.share(call, call.gradients, lstm.OUTPUT_STATE)
        run = Cell(call, operands).unroll(drives, g, *(call.state_gradients[at] for at in (h, c)))
        found[h], found[c] = run.output_state, run.cell_state
        for gate, drive in run.drives.items():
            way.pass_back(call, gate, drive, found)
        _report(call, h, *run.inside["output"])
        _report(call, c, *run.inside["cell"])
        if len(call.operator.intermediates) > _HIDDEN:
            call.hidden.append((call.operator.intermediates[_HIDDEN], *run.inside["hidden"]))
    return found


def _basic_lstm(call: Call) -> dict[int, Array]:
    """One step, with all its weights in one matrix. Its first two outputs are its states."""
    weights, earlier = call.inputs[2], call.inputs[4]
    totals = np.concatenate([call.x, call.inputs[1]], -1) @ weights.T + call.inputs[3]
    admit, _, forget, show = np.split(sigmoid(totals), 4, -1)
    new, squashed = np.tanh(np.split(totals, 4, -1)[1]), np.tanh(call.outputs[1])
    g_h = call.gradients[0] + call.state_gradients.get(1, 0)
    g_c = call.gradients[1] + call.state_gradients.get(4, 0) + g_h * show * (1 - squashed**2)
    g_totals = [
        g_c * new * admit * (1 - admit),
        g_c * admit * (1 - new**2),
        g_c * earlier * forget * (1 - forget),
        g_h * squashed * show * (1 - show),
    ]
    g_x, g_state = np.split(np.concatenate(g_totals, -1) @ weights, [call.x.shape[-1]], -1)
    return {0: g_x, 1: g_state, 4: g_c * forget}


def _rnn(call: Call, *directions: _Direction) -> dict[int, Array]:
    found: dict[int, Array] = {}
    for way in directions:
        y = way.share(call, call.outputs, _RNN_STATE)
        g = way.share(call, call.gradients, _RNN_STATE)
        state, slopes = way.slots[_RNN_STATE], slope(call.option("fusedActivationFunction"), y)
        g_state, (g_states, drive) = call.state_gradients[state], np.empty((2, *g.shape), g.dtype)
        for time in reversed(range(len(g))):
            g_states[time] = g_state
            drive[time] = (g[time] + g_state) * slopes[time]
            g_state = drive[time] @ call.inputs[way.slots[_RNN_RECURRENT_WEIGHTS]]
        found[state] = g_state
        way.pass_back(call, 0, drive, found)
        _report(call, state, y, g_states)
    return found


def _svdf(call: Call) -> dict[int, Array]:
    """The state holds each filter's latest responses, and moves on by one with each run."""
    features, times = call.inputs[1], call.inputs[2]
    g = call.gradients[0] * slope(call.option("fusedActivationFunction"), call.y)
    g_state = np.repeat(g, call.option("rank"), 1)[..., np.newaxis] * times
    g_state += call.state_gradients[4].reshape(g_state.shape)
    kept, latest = call.inputs[4].reshape(g_state.shape)[..., 1:], call.x @ features.T
    state = np.concatenate([kept, latest[..., np.newaxis]], -1)
    _report(call, 4, state.reshape(len(g), -1), g_state.reshape(len(g), -1))
    earlier = np.zeros_like(g_state)
    earlier[..., 1:] = g_state[..., :-1]
    return {0: g_state[..., -1] @ features, 4: earlier}


def _shifted(slots: range, by: int) -> dict[int, int]:
    return {slot: slot + by for slot in slots}


_ONE_WAY = _Direction(_shifted(range(1, 24), 0))
_BOTH_WAYS_LSTM = (
    _Direction(_shifted(range(1, 18), 0) | {18: 35, 19: 36}, False, 39, 40),
    _Direction(_shifted(range(1, 18), 17) | {18: 37, 19: 38}, True, 39, 44),
)
_BOTH_WAYS_RNN = (
    _Direction(_shifted(range(1, 5), 0), False, 9, 10),
    _Direction(_shifted(range(1, 5), 4), True, 9, 11),
)

RECURRENT: dict[str, Rule] = {
    "LSTM": all_at_once(
        lambda call: _basic_lstm(call) if call.option("kernelType") else _lstm(call, _ONE_WAY)
    ),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": all_at_once(lambda call: _lstm(call, _ONE_WAY)),
    "BIDIRECTIONAL_SEQUENCE_LSTM": all_at_once(lambda call: _lstm(call, *_BOTH_WAYS_LSTM)),
    "RNN": all_at_once(lambda call: _rnn(call, _ONE_WAY)),
    "UNIDIRECTIONAL_SEQUENCE_RNN": all_at_once(lambda call: _rnn(call, _ONE_WAY)),
    "BIDIRECTIONAL_SEQUENCE_RNN": all_at_once(lambda call: _rnn(call, *_BOTH_WAYS_RNN)),
    "SVDF": all_at_once(_svdf),
}
