"""Training the detector, with the loss of YOLO and the hard negatives of SSD."""

import numpy as np

from example_maker.adam import Adam
from example_maker.detector.network import CELL, COLUMNS, GRID, OBJECT, Run, initial_weights
from example_maker.detector.scenes import Scene, photograph
from example_maker.network import Weights
from example_maker.signals import Floats

_BATCH = 8
_RATE = 0.004
_BOX_WEIGHT = 3
_REACH = 0.75  # A cell answers for a part whose centre is within this many cells of its own.


def train(random: np.random.Generator, pictures: int, steps: int) -> Weights:
    scenes = [photograph(random) for _ in range(pictures)]
    pixels, targets = np.stack([each.pixels for each in scenes]), np.stack([*map(_target, scenes)])
    adam = Adam(initial_weights(random), decay=0)
    for step in range(steps):
        batch = random.integers(pictures, size=_BATCH)
        run = Run(adam.weights, pixels[batch].astype(np.float32))
        rate = _RATE * min((step + 1) / 100, 1 - step / steps)
        adam.step(run.gradients(_loss_gradient(run.cells, targets[batch])), rate)
    return adam.weights


def _target(scene: Scene) -> Floats:
    target = np.zeros((GRID, GRID, COLUMNS), np.float32)
    corners = np.indices((GRID, GRID)).transpose()  # Each cell's x and y.
    for kind, *box in scene.parts:
        centre, size = np.reshape(box, (2, 2)) / CELL
        is_near = np.abs(corners + 0.5 - centre).max(axis=-1) < _REACH
        target[is_near] = 0
        target[is_near, :2] = centre - corners[is_near]
        target[is_near, 2:OBJECT] = np.log(size)
        target[is_near, OBJECT] = target[is_near, OBJECT + 1 + int(kind)] = 1
    return target


def _loss_gradient(cells: Floats, targets: Floats) -> Floats:
    """Huber's loss for boxes and cross-entropy for logits. Empty cells have no box or class."""
    boxes = _BOX_WEIGHT * np.clip(10 * (cells - targets)[..., :OBJECT], -1, 1)
    scores = (1 + np.tanh(cells[..., OBJECT:] / 2)) / 2 - targets[..., OBJECT:]
    gradient = np.concatenate([boxes, scores], axis=-1) * targets[..., OBJECT, None]
    gradient[..., OBJECT] = scores[..., 0]
    return np.asarray(gradient / len(cells))
