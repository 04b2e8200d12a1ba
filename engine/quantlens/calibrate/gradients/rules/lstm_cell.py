"""One direction of a fused LSTM: run again to learn its gates, then taken backwards in time."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from quantlens.calibrate.gradients.call import CLAMPS, Call, within
from quantlens.graph import Array
from quantlens.ops import lstm

_TANH, _SIGMOID = 4, 6
_INPUT, _FORGET, _CELL, _OUTPUT = range(4)
_NORM_EPSILON = 1e-8


def sigmoid(values: Array) -> Array:
    return np.asarray(0.5 + 0.5 * np.tanh(0.5 * values))  # exp would overflow.


def _activated(code: int, values: Array) -> Array:
    if code in CLAMPS:
        return np.clip(values, *CLAMPS[code])
    return np.tanh(values) if code == _TANH else sigmoid(values) if code == _SIGMOID else values


def slope(code: int, result: Array) -> Array:
    """That of a recurrent operator's activation, from its result."""
    if code in CLAMPS:
        return within(result, *CLAMPS[code])
    if code == _TANH:
        return np.asarray(1 - result * result)
    return result * (1 - result) if code == _SIGMOID else np.ones_like(result)


class _Gate(NamedTuple):
    value: Array
    normalized: tuple[Array, Array] | None  # With layer norm: its result, and what it divided by.


class _Step(NamedTuple):
    gates: Mapping[int, _Gate]
    admitted: Array  # The input gate, or what stands for it when it is coupled to the forget gate.
    earlier_cell: Array
    cell: Array
    squashed: Array
    hidden: Array
    output: Array


class Unrolled(NamedTuple):
    """The gradients of a run. Sequences have time first."""

    drives: Mapping[int, Array]  # By gate, of the input times its weights.
    output_state: Array
    cell_state: Array
    inside: Mapping[str, tuple[Array, Array]]  # Values and gradients of each step's `_Step` fields.


@dataclass(frozen=True)
class Cell:
    call: Call
    operands: Mapping[int, Array]  # By their slots in a one-way LSTM.

    def unroll(self, drives: Mapping[int, Array], g: Array, g_h: Array, g_c: Array) -> Unrolled:
        """`g` is the gradient of the outputs, and `g_h` and `g_c` are those of the last states."""
        h = self.operands[lstm.OUTPUT_STATE].reshape(g.shape[1], -1)
        c = self.operands[lstm.CELL_STATE].reshape(g.shape[1], -1)
        steps = []
        for time in range(len(g)):
            steps.append(self._forward({gate: each[time] for gate, each in drives.items()}, h, c))
            h, c = steps[-1].output, steps[-1].cell

        g_h, g_c = g_h.reshape(h.shape), g_c.reshape(c.shape)
        g_drives = {gate: np.empty_like(each) for gate, each in drives.items()}
        g_outputs, (g_hiddens, g_cells) = np.empty_like(g), np.empty((2, len(g), *c.shape), g.dtype)
        for time, step in reversed(list(enumerate(steps))):
            g_outputs[time] = g_h
            g_hiddens[time] = self._unprojected(step, g[time] + g_h)
            totals, g_cells[time], g_c = self._backward(step, g_hiddens[time], g_c)
            g_h = np.zeros_like(h)
            for gate, total in totals.items():
                g_drives[gate][time] = total
                weights = self.operands[lstm.RECURRENT_WEIGHTS + gate]
                g_h += total * weights if weights.ndim == 1 else total @ weights
        inside = {
            name: (np.stack([getattr(step, name) for step in steps]), gradients)
            for name, gradients in (("output", g_outputs), ("hidden", g_hiddens), ("cell", g_cells))
        }
        return Unrolled(g_drives, g_h, g_c, inside)

    def _forward(self, drives: Mapping[int, Array], h: Array, c: Array) -> _Step:
        gates = {gate: self._gate(gate, drives[gate], h, c) for gate in drives if gate != _OUTPUT}
        forget = gates[_FORGET].value
        admitted = gates[_INPUT].value if _INPUT in gates else 1 - forget
        cell = np.clip(forget * c + admitted * gates[_CELL].value, *self._limits("cellClip"))
        gates[_OUTPUT] = self._gate(_OUTPUT, drives[_OUTPUT], h, cell)
        squashed = _activated(self._activation(_CELL), cell)
        output = hidden = gates[_OUTPUT].value * squashed
        if lstm.PROJECTION in self.operands:
            projected = hidden @ self.operands[lstm.PROJECTION].T
            projected += self.operands.get(lstm.PROJECTION_BIAS, 0)
            output = np.clip(projected, *self._limits("projClip"))
        return _Step(gates, admitted, c, cell, squashed, hidden, output)

    def _unprojected(self, step: _Step, g: Array) -> Array:
        if lstm.PROJECTION not in self.operands:
            return g
        unclipped = g * within(step.output, *self._limits("projClip"))
        return np.asarray(unclipped @ self.operands[lstm.PROJECTION])

    def _backward(
        self, step: _Step, g_hidden: Array, g_cell: Array
    ) -> tuple[dict[int, Array], Array, Array]:
        """The gradients of each gate's sum, of the step's cell state, and of the one before."""
        values = {gate: each.value for gate, each in step.gates.items()}
        totals = {_OUTPUT: self._gate_back(step, _OUTPUT, g_hidden * step.squashed)}
        g_cell = g_cell + totals[_OUTPUT] * self._peephole(_OUTPUT)
        g_cell += g_hidden * values[_OUTPUT] * slope(self._activation(_CELL), step.squashed)
        g = g_cell * within(step.cell, *self._limits("cellClip"))
        g_forget, g_admitted = g * step.earlier_cell, g * values[_CELL]
        if _INPUT in values:
            totals[_INPUT] = self._gate_back(step, _INPUT, g_admitted)
        else:
            g_forget -= g_admitted
        totals[_FORGET] = self._gate_back(step, _FORGET, g_forget)
        totals[_CELL] = self._gate_back(step, _CELL, g * step.admitted)
        g_earlier = g * values[_FORGET]
        for gate in (_INPUT, _FORGET):
            g_earlier += totals.get(gate, 0) * self._peephole(gate)
        return totals, g_cell, g_earlier

    def _gate(self, gate: int, drive: Array, h: Array, c: Array) -> _Gate:
        weights, normalized = self.operands[lstm.RECURRENT_WEIGHTS + gate], None
        total = drive + (h * weights if weights.ndim == 1 else h @ weights.T)
        total += c * self._peephole(gate)
        if lstm.NORM_WEIGHTS + gate in self.operands:
            deviation = np.sqrt(total.var(1, keepdims=True) + _NORM_EPSILON)
            normalized = (total - total.mean(1, keepdims=True)) / deviation, deviation
            total = normalized[0] * self.operands[lstm.NORM_WEIGHTS + gate]
        total += self.operands[lstm.BIASES + gate]
        return _Gate(_activated(self._activation(gate), total), normalized)

    def _gate_back(self, step: _Step, gate: int, g: Array) -> Array:
        value, normalized = step.gates[gate]
        g = g * slope(self._activation(gate), value)
        if normalized is None:
            return g
        normal, deviation = normalized
        g *= self.operands[lstm.NORM_WEIGHTS + gate]
        g -= g.mean(1, keepdims=True) + normal * (g * normal).mean(1, keepdims=True)
        return np.asarray(g / deviation)

    def _activation(self, gate: int) -> int:
        return int(self.call.option("fusedActivationFunction")) if gate == _CELL else _SIGMOID

    def _peephole(self, gate: int) -> Array | float:
        return self.operands.get(lstm.PEEPHOLES.get(gate, -1), 0.0)

    def _limits(self, option: str) -> tuple[float, float]:
        # As a float32, so that a clipped value equals its limit.
        limit = float(np.float32(self.call.option(option)))
        return (-limit, limit) if limit > 0 else (-np.inf, np.inf)
