"""The detector in NumPy, with its gradients.

Five convolutions lead to a head like YOLOX's. For each cell of an 8 × 8 grid it gives a box's
offsets and the logs of its sizes, then the logits of an object and of each class.
"""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from example_maker.detector.scenes import CLASSES, SIDE
from example_maker.network import Weights
from example_maker.signals import Floats

OBJECT = 4  # Its column. The box comes before it, and the classes after.
COLUMNS = OBJECT + 1 + len(CLASSES)
# The width of its kernel, its stride and its channels.
LAYERS = {
    "conv_1": (3, 2, 8),
    "conv_2": (3, 2, 16),
    "conv_3": (3, 2, 32),
    "conv_4": (3, 2, 48),
    "conv_5": (3, 1, 48),
    "head": (1, 1, COLUMNS),
}
CELL = math.prod(stride for _, stride, _ in LAYERS.values())
GRID = SIDE // CELL
PIXEL_GAIN = 1 / 128

_SPREAD = 500  # From the quietest channel to the loudest.


def initial_weights(random: np.random.Generator) -> Weights:
    weights: Weights = {}
    depth = 3
    for name, (width, _, channels) in LAYERS.items():
        spread = (2 / (width * width * depth)) ** 0.5
        kernel = random.normal(0, spread, (channels, width, width, depth))
        kernel -= kernel.mean(axis=(1, 2, 3), keepdims=True)
        weights[f"{name}/kernel"] = kernel.astype(np.float32)
        weights[f"{name}/bias"] = np.zeros(channels, np.float32)
        depth = channels
    return weights


def with_uneven_channels(weights: Weights, random: np.random.Generator) -> Weights:
    """The same function, with the channels of two layers at very different scales.

    Training leaves a channel's scale free, since RELU passes it on and the next layer can undo it.
    In MobileNets the scales drift far apart, and folding the batch norms brings that into the
    model. A training as short as ours keeps them close, so they are spread here.
    """
    uneven = dict(weights)
    for layer, reader in ("conv_2", "conv_3"), ("conv_3", "conv_4"):
        scales = random.permutation(np.geomspace(1, _SPREAD, LAYERS[layer][-1], dtype=np.float32))
        uneven[f"{layer}/kernel"] = uneven[f"{layer}/kernel"] * scales[:, None, None, None]
        uneven[f"{layer}/bias"] = uneven[f"{layer}/bias"] * scales
        uneven[f"{reader}/kernel"] = uneven[f"{reader}/kernel"] / scales
    return uneven


class Run:
    """One pass over a batch of pictures, which keeps what the gradients need."""

    def __init__(self, weights: Weights, pixels: Floats) -> None:
        self._weights = weights
        self._inputs: dict[str, Floats] = {}
        self._patches: dict[str, Floats] = {}
        values = pixels * PIXEL_GAIN
        for name, (width, stride, channels) in LAYERS.items():
            self._inputs[name] = values = np.maximum(values, 0)
            padded = np.pad(values, ((0, 0), *[_padding(width, stride)] * 2, (0, 0)))
            windows = sliding_window_view(padded, (width, width), (1, 2))[:, ::stride, ::stride]
            kernel = weights[f"{name}/kernel"].reshape(channels, -1)
            self._patches[name] = np.moveaxis(windows, 3, -1).reshape(-1, kernel.shape[1])
            sums = self._patches[name] @ kernel.T + weights[f"{name}/bias"]
            values = sums.reshape(*windows.shape[:3], channels)
        self.cells: Floats = values

    def gradients(self, d_cells: Floats) -> Weights:
        """Of a loss whose gradient at `cells` is given."""
        found: Weights = {}
        d_values = d_cells
        for name in reversed(LAYERS):
            kernel = self._weights[f"{name}/kernel"]
            rows = d_values.reshape(-1, len(kernel))
            found[f"{name}/kernel"] = (rows.T @ self._patches[name]).reshape(kernel.shape)
            found[f"{name}/bias"] = rows.sum(axis=0)
            if name != next(iter(LAYERS)):
                d_values = self._input_gradient(name, rows)
        return found

    def _input_gradient(self, name: str, rows: Floats) -> Floats:
        (width, stride, _), inputs = LAYERS[name], self._inputs[name]
        (count, side, _, depth), (before, after) = inputs.shape, _padding(width, stride)
        padded = np.zeros((count, *[before + side + after] * 2, depth), rows.dtype)
        for y, x in np.ndindex(width, width):
            reached = padded[:, y : y + side : stride, x : x + side : stride]
            reached += (rows @ self._weights[f"{name}/kernel"][:, y, x]).reshape(reached.shape)
        return np.asarray(padded[:, before : before + side, before : before + side] * (inputs > 0))


def _padding(width: int, stride: int) -> tuple[int, int]:
    """As SAME gives it, before and after."""
    before = (width - stride) // 2
    return before, width - stride - before
