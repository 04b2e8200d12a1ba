"""A small network like a MobileNet, for the accuracy methods."""

import numpy as np
import pytest

from quantlens.graph import Table
from quantlens.workspace import Workspace
from support.models import RELU, Net

RELU6 = 3


def smooth_images(random, count):
    """Neighbouring pixels and channels are correlated, as in photos, and the mean is not 0."""
    coarse = random.normal(size=(count, 1, 3, 3, 1)).repeat(4, 2).repeat(4, 3)
    tint = random.normal(size=(count, 1, 1, 1, 3))
    return (1 + coarse + tint + random.normal(0, 0.2, (count, 1, 12, 12, 3))).astype(np.float32)


def save_mobile_net(path):
    """A block whose channels differ a hundredfold in size, a global pool and a classifier."""
    net = Net()
    sizes = np.geomspace(0.01, 1, 16)
    same = {"strideW": 1, "strideH": 1, "fusedActivationFunction": RELU6, "depthMultiplier": 1}
    weights = net.random.normal(0, 0.15, (16, 3, 3, 3)) * sizes[:, None, None, None]
    inputs = [
        net.input((1, 12, 12, 3), "x"),
        net.constant(weights, "expand/w"),
        net.constant(0.3 * sizes, "expand/b"),
    ]
    wide = net.add("CONV_2D", inputs, (1, 12, 12, 16), Table("Conv2DOptions", same), "expand")
    inputs = [
        wide,
        net.constant(net.random.normal(0, 0.3, (1, 3, 3, 16)) / sizes, "depth/w"),
        net.weights((16,), "depth/b", 0.2),
    ]
    deep = net.add(
        "DEPTHWISE_CONV_2D", inputs, options=Table("DepthwiseConv2DOptions", same), name="depth"
    )
    block = net.conv(net.conv(deep, 16, "branch", RELU), 16, "mix")
    summed = net.add(
        "ADD",
        [deep, block],
        options=Table("AddOptions", {"fusedActivationFunction": RELU}),
        name="sum",
    )
    window = {"padding": 1, "strideW": 12, "strideH": 12, "filterWidth": 12, "filterHeight": 12}
    pool = net.add(
        "AVERAGE_POOL_2D", [summed], (1, 1, 1, 16), Table("Pool2DOptions", window), "pool"
    )
    hidden = net.dense(net.reshape(pool, (1, 16), "flat"), 32, "hidden", RELU)
    # Large enough for the softmax to be decisive, so that its own 8 bits are not the limit.
    logits = net.dense_with(hidden, net.weights((10, 32), "logits/w", 1.0), name="logits")
    return net.save(path, net.softmax(logits, "scores"))


@pytest.fixture(scope="session")
def mobile_net(tmp_path_factory):
    """A workspace with its calibration samples, and other samples to score on."""
    random = np.random.default_rng(1)
    path = save_mobile_net(tmp_path_factory.mktemp("accuracy") / "model.tflite")
    return Workspace(path, {"x": smooth_images(random, 48)}), {"x": smooth_images(random, 96)}
