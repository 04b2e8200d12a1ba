"""A few huge dense layers: `python -m benchmarks.models.wide PATH [GIGABYTES]`."""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from quantlens.formats import write_model
from quantlens.graph import Array, ComputedConstant, Table
from quantlens.graph.builder import Builder

WIDTH = 4096
_LAYER_BYTES = 4 * WIDTH * WIDTH
_ROWS_AT_ONCE = 256


def build_wide(path: Path, gigabytes: float = 1.0) -> None:
    net = Builder()
    x = net.input((1, WIDTH), "x")
    for layer in range(round(gigabytes * 2**30 / _LAYER_BYTES)):
        data = ComputedConstant(_LAYER_BYTES, partial(_rows, layer))
        weights = net.tensor((WIDTH, WIDTH), f"dense_{layer}/weights", data=data)
        inputs = [x, weights, net.constant(np.zeros(WIDTH), f"dense_{layer}/bias")]
        options = Table("FullyConnectedOptions", {})
        x = net.add("FULLY_CONNECTED", inputs, options=options, name=f"dense_{layer}")
    write_model(net.graph(x), path)


def _rows(seed: int) -> Iterator[Array]:
    random = np.random.default_rng(seed)
    for _ in range(WIDTH // _ROWS_AT_ONCE):
        # Uniform, with the variance that keeps a layer's output as large as its input.
        yield (random.random((_ROWS_AT_ONCE, WIDTH), np.float32) - 0.5) * (12 / WIDTH) ** 0.5


if __name__ == "__main__":
    build_wide(Path(sys.argv[1]), *map(float, sys.argv[2:]))
