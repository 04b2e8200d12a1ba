"""Training with Adam, on fresh signals at every step."""

import numpy as np

from example_maker.adam import Adam
from example_maker.network import Run, Weights, initial_weights
from example_maker.signals import CLASSES, record

_BATCH = 60
# Clicks of every level, so that the answer is the same whether or not one has been clipped.
_CLICKS = np.geomspace(0.5, 50, 15)
_RATE = 0.01
_DECAY = 0.02
_SMOOTHING = 0.05  # Scores that are all 0 or 1 would hide the error of quantizing.


def train(random: np.random.Generator, steps: int) -> Weights:
    adam = Adam(initial_weights(random), _DECAY)
    targets = np.eye(len(CLASSES)) * (1 - _SMOOTHING) + _SMOOTHING / len(CLASSES)
    for step in range(1, steps + 1):
        signals, labels = record(random, _BATCH, _CLICKS)
        adam.step(Run(adam.weights, signals).gradients(targets[labels]), _RATE * (1 - step / steps))
    return adam.weights
