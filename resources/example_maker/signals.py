"""Labelled signals, as a cheap sensor would record them."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.floating]
Labels = NDArray[np.integer]

CLASSES = ("sine", "square", "sawtooth", "chirp", "pluck", "noise")
LENGTH = 256

_QUIETEST = 0.13
_HISS = 0.01


def record(random: np.random.Generator, count: int, clicks: ArrayLike) -> tuple[Floats, Labels]:
    """`count` signals, with the classes in turn, and their labels.

    Each of `clicks` is the level of a spike, one sample long, that lands in a signal of its own.
    """
    labels = np.arange(count) % len(CLASSES)
    signals = _shapes(random, count)[labels, np.arange(count)]
    signals *= np.exp(random.uniform(np.log(_QUIETEST), 0, (count, 1)))
    signals += random.normal(0, _HISS, signals.shape)
    clicked = random.choice(count, np.size(clicks), replace=False)
    signals[clicked, random.integers(LENGTH, size=clicked.size)] = clicks
    return signals.astype(np.float32), labels


def _shapes(random: np.random.Generator, count: int) -> Floats:
    """`count` clean signals of every class."""
    time = np.arange(LENGTH) / LENGTH
    cycles = random.uniform(8, 16, (count, 1)) * time
    turns = cycles + random.uniform(0, 1, (count, 1))
    sine = np.sin(2 * np.pi * turns)
    shapes = {
        "sine": sine,
        "square": np.sign(sine),
        "sawtooth": 2 * (turns % 1) - 1,
        "chirp": np.sin(2 * np.pi * (turns + cycles * time * random.uniform(0.3, 0.7, (count, 1)))),
        "pluck": sine * np.exp(-time * random.uniform(2, 6, (count, 1))),
        "noise": random.normal(0, 0.4, sine.shape),
    }
    return np.stack([shapes[name] for name in CLASSES])
