"""Training with Adam, on fresh signals at every step."""

import numpy as np

from example_maker.network import Run, Weights, initial_weights
from example_maker.signals import CLASSES, record

_BATCH = 60
# Clicks of every level, so that the answer is the same whether or not one has been clipped.
_CLICKS = np.geomspace(0.5, 50, 15)
_RATE = 0.01
_DECAY = 0.02
_SMOOTHING = 0.05  # Scores that are all 0 or 1 would hide the error of quantizing.


def train(random: np.random.Generator, steps: int) -> Weights:
    weights = initial_weights(random)
    means = {name: np.zeros_like(values) for name, values in weights.items()}
    squares = dict(means)
    targets = np.eye(len(CLASSES)) * (1 - _SMOOTHING) + _SMOOTHING / len(CLASSES)
    for step in range(1, steps + 1):
        signals, labels = record(random, _BATCH, _CLICKS)
        rate = _RATE * (1 - step / steps)
        for name, gradient in Run(weights, signals).gradients(targets[labels]).items():
            means[name] = 0.9 * means[name] + 0.1 * gradient
            squares[name] = 0.99 * squares[name] + 0.01 * gradient**2
            spread = np.sqrt(squares[name] / (1 - 0.99**step)) + 1e-8
            direction = means[name] / (1 - 0.9**step) / spread
            weights[name] = weights[name] - rate * (direction + _DECAY * weights[name])
    return weights
