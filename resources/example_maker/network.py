"""The classifier in NumPy, with its gradients.

A convolution hears the signal's timbre, frame by frame, and an LSTM follows it through time. Its
last state and each frame's loudness go to one dense layer.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from example_maker.signals import CLASSES, LENGTH, Floats

Weights = dict[str, Floats]

FRAMES = 8
FILTERS, TAPS, STRIDE = 32, 16, 4
UNITS = 32
POOL = LENGTH // STRIDE // FRAMES
LEVEL_FLOOR = 0.04  # Silence has no logarithm.
LOUDNESS_GAIN = 0.125  # Brings the logarithm of the power near the range of the LSTM's state.


def initial_weights(random: np.random.Generator) -> Weights:
    def matrix(rows: int, columns: int) -> Floats:
        return random.normal(0, columns**-0.5, (rows, columns))

    return {
        "conv/kernel": matrix(FILTERS, TAPS),
        "conv/bias": np.zeros(FILTERS),
        "lstm/kernel": matrix(4 * UNITS, FILTERS),
        "lstm/recurrent_kernel": matrix(4 * UNITS, UNITS),
        "lstm/bias": np.repeat([0.0, 1.0, 0.0, 0.0], UNITS),  # The forget gate starts open.
        "dense/kernel": matrix(len(CLASSES), UNITS + FRAMES),
        "dense/bias": np.zeros(len(CLASSES)),
    }


@dataclass(frozen=True)
class _Step:
    """One step of the LSTM, with the gates in Keras's order."""

    old_state: Floats
    old_cell: Floats
    input: Floats
    forget: Floats
    candidate: Floats
    output: Floats

    @property
    def cell(self) -> Floats:
        return self.forget * self.old_cell + self.input * self.candidate


class Run:
    """One pass over a batch of signals, which keeps what the gradients need."""

    def __init__(self, weights: Weights, signals: Floats) -> None:
        self._weights = weights
        count, margin = len(signals), (TAPS - STRIDE) // 2
        padded = np.pad(signals, ((0, 0), (margin, margin)))
        self._patches = sliding_window_view(padded, TAPS, axis=1)[:, ::STRIDE].reshape(-1, TAPS)
        self._conv = np.clip(self._patches @ weights["conv/kernel"].T + weights["conv/bias"], 0, 6)
        self._frames = self._conv.reshape(count, FRAMES, POOL, FILTERS).mean(axis=2)
        self._steps: list[_Step] = []
        self._level = self._frames.mean(axis=2) + LEVEL_FLOOR
        loudness = np.log(np.square(self._level)) * LOUDNESS_GAIN
        self._features = np.hstack([self._last_state(), loudness])
        odds = np.exp(self._features @ weights["dense/kernel"].T + weights["dense/bias"])
        self.scores: Floats = odds / odds.sum(axis=1, keepdims=True)

    def _last_state(self) -> Floats:
        weights = self._weights
        state: Floats = np.zeros((len(self._frames), UNITS))
        cell = state
        for frame in self._frames.swapaxes(0, 1):
            gates = frame @ weights["lstm/kernel"].T + state @ weights["lstm/recurrent_kernel"].T
            i, f, c, o = np.split(gates + weights["lstm/bias"], 4, axis=1)
            step = _Step(state, cell, _sigmoid(i), _sigmoid(f), np.tanh(c), _sigmoid(o))
            self._steps.append(step)
            cell = step.cell
            state = step.output * np.tanh(cell)
        return state

    def gradients(self, targets: Floats) -> Weights:
        """Of the mean cross-entropy between the scores and `targets`."""
        d_logits = (self.scores - targets) / len(targets)
        d_state, d_loudness = np.hsplit(d_logits @ self._weights["dense/kernel"], [UNITS])
        d_gates = self._gate_gradients(d_state)
        d_level = d_loudness * LOUDNESS_GAIN * 2 / self._level
        d_frames = d_gates @ self._weights["lstm/kernel"] + d_level.reshape(-1, 1) / FILTERS
        d_conv = np.repeat(d_frames / POOL, POOL, axis=0)
        d_conv *= (self._conv > 0) & (self._conv < 6)
        old_states = np.stack([step.old_state for step in self._steps], axis=1)
        return {
            "conv/kernel": d_conv.T @ self._patches,
            "conv/bias": d_conv.sum(axis=0),
            "lstm/kernel": d_gates.T @ self._frames.reshape(-1, FILTERS),
            "lstm/recurrent_kernel": d_gates.T @ old_states.reshape(-1, UNITS),
            "lstm/bias": d_gates.sum(axis=0),
            "dense/kernel": d_logits.T @ self._features,
            "dense/bias": d_logits.sum(axis=0),
        }

    def _gate_gradients(self, d_state: Floats) -> Floats:
        """Back through time: one row for each frame of each signal."""
        d_cell = np.zeros_like(d_state)
        d_gates = []
        for step in reversed(self._steps):
            squashed = np.tanh(step.cell)
            d_cell = d_cell + d_state * step.output * (1 - squashed**2)
            by_gate = [
                d_cell * step.candidate * step.input * (1 - step.input),
                d_cell * step.old_cell * step.forget * (1 - step.forget),
                d_cell * step.input * (1 - step.candidate**2),
                d_state * squashed * step.output * (1 - step.output),
            ]
            d_gates.append(np.hstack(by_gate))
            d_state = d_gates[-1] @ self._weights["lstm/recurrent_kernel"]
            d_cell = d_cell * step.forget
        return np.stack(d_gates[::-1], axis=1).reshape(-1, 4 * UNITS)


def _sigmoid(values: Floats) -> Floats:
    return np.asarray(1 / (1 + np.exp(-values)))
