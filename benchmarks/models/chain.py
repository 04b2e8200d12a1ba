"""A residual network with many small operators: `python -m benchmarks.models.chain COUNT PATH`."""

import sys
from pathlib import Path

import numpy as np

from quantlens.formats import write_model
from quantlens.graph import Table, TensorId
from quantlens.graph.builder import Builder

ROWS, WIDTH = 4, 32
_OPERATORS_A_BLOCK = 4


def build_chain(operators: int, path: Path, samples: int = 32) -> Path:
    """Returns the path of its samples."""
    net, random = Builder(), np.random.default_rng(0)
    blocks = operators // _OPERATORS_A_BLOCK

    def dense(x: TensorId, name: str, gain: float, relu: bool) -> TensorId:
        weights = random.normal(0, gain / np.sqrt(WIDTH), (WIDTH, WIDTH))
        bias = random.normal(0, gain / 10, WIDTH)
        inputs = [x, net.constant(weights, f"{name}/weights"), net.constant(bias, f"{name}/bias")]
        options = Table("FullyConnectedOptions", {"fusedActivationFunction": int(relu)})
        return net.add("FULLY_CONNECTED", inputs, options=options, name=name)

    x, shape = net.input((ROWS, WIDTH), "x"), net.indices([ROWS, WIDTH], "shape")
    for block in (f"block_{index}" for index in range(blocks)):
        # So damped, the sum of all the branches stays about as large as the input.
        branch = dense(dense(x, f"{block}/up", 1, True), f"{block}/down", blocks**-0.5, False)
        x = net.add("ADD", [x, branch], options=Table("AddOptions", {}), name=f"{block}/sum")
        x = net.add("RESHAPE", [x, shape], name=f"{block}/out")
    write_model(net.graph(x), path)
    data = path.with_suffix(".npz")
    np.savez(data, x=random.normal(size=(samples, ROWS, WIDTH)).astype(np.float32))
    return data


if __name__ == "__main__":
    build_chain(int(sys.argv[1]), Path(sys.argv[2]))
