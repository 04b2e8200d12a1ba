"""The options and shapes that converters write, beyond the plain use of each row."""

import pytest

from quantlens.graph import Table
from support.layers import LAYERS, RELU6
from support.models import Net
from support.quantizing import measured, quantize

RECIPES = [
    {"mode": mode, "per_channel": per_channel, "weight_bits": bits, "min_elements": 0}
    for mode in ("int8", "int16x8", "dynamic", "weight_only")
    for per_channel in (True, False)
    for bits in (8, 4)
] + [{"mode": "uint8"}, {"mode": "float16"}]


@pytest.mark.parametrize("name", LAYERS)
def test_layer(name, tmp_path):
    net = Net()
    workspace = measured(tmp_path, net, LAYERS[name](net))
    for settings in RECIPES:
        result = quantize(workspace, **settings)
        assert result.snapshot.summary.quantized or settings["mode"] == "uint8", settings
        assert result.sqnr() >= (10 if settings.get("weight_bits") == 4 else 28), settings


def test_arithmetic_broadcasts_over_five_axes(tmp_path):
    net = Net()
    x, y = net.input((2, 3, 2, 3, 4), "x"), net.input((2, 1, 2, 1, 4), "y")
    outputs = [net.add(kind, [x, y]) for kind in ("ADD", "SUB", "MUL", "MAXIMUM", "MINIMUM")]
    for kind in "MEAN", "SUM", "REDUCE_MAX":
        options = Table("ReducerOptions", {"keepDims": True})
        outputs.append(net.add(kind, [x, net.indices([1, -2])], net.shape(y), options))
    outputs.append(net.add("PAD", [x, net.indices([[0, 0]] * 4 + [[1, 1]])], (2, 3, 2, 3, 6)))
    workspace = measured(tmp_path, net, *outputs, net.softmax(x))
    for mode in "int8", "uint8", "int16x8":
        result = quantize(workspace, mode=mode)
        assert not result.float_kinds
        assert result.sqnr() >= 25, mode


def test_activations_and_resizing_with_unusual_options(tmp_path):
    net = Net()
    x = net.input((1, 5, 5, 4), "x")
    outputs = [
        net.add("LEAKY_RELU", [x], options=Table("LeakyReluOptions", {"alpha": alpha}))
        for alpha in (0.0, 0.001, -0.5, 3.0)
    ]
    outputs.append(net.add("GELU", [x], options=Table("GeluOptions", {"approximate": True})))
    for kind, table in ("BILINEAR", "Bilinear"), ("NEAREST_NEIGHBOR", "NearestNeighbor"):
        for flag in "alignCorners", "halfPixelCenters":
            options = Table(f"Resize{table}Options", {flag: True})
            operands = [x, net.indices([12, 7])]
            outputs.append(net.add(f"RESIZE_{kind}", operands, (1, 12, 7, 4), options, version=3))
    for kind in "Add", "Sub", "Mul":
        options = Table(f"{kind}Options", {"fusedActivationFunction": RELU6})
        outputs.append(net.add(kind.upper(), [net.constant(2.0), x], net.shape(x), options))
    workspace = measured(tmp_path, net, *outputs)
    for mode in "int8", "uint8", "int16x8":
        assert quantize(workspace, mode=mode).sqnr() >= 28, mode
