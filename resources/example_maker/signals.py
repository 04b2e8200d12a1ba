"""Labelled signals, as a cheap sensor would record them."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]
Labels = NDArray[np.integer]

CLASSES = ("sine", "square", "sawtooth", "chirp", "pluck", "noise")
LENGTH = 256

_HISS = 0.01
# A few recordings hold one click, far louder than any signal: the outlier that is worth clipping.
_RECORDINGS_PER_CLICK = 60
_CLICK_LEVELS = (30.0, 50.0)


def record(random: np.random.Generator, count: int) -> tuple[Floats, Labels]:
    """`count` signals, with the classes in turn, and their labels."""
    labels = np.arange(count) % len(CLASSES)
    signals = _shapes(random, count)[labels, np.arange(count)]
    signals *= random.uniform(0.15, 1.0, (count, 1))
    signals += random.normal(0, _HISS, signals.shape)
    clicked = random.choice(count, count // _RECORDINGS_PER_CLICK, replace=False)
    moments = random.integers(LENGTH, size=clicked.size)
    signals[clicked, moments] = random.uniform(*_CLICK_LEVELS, clicked.size)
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
