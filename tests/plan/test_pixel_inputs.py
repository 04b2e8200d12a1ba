"""A uint8 input of a model whose metadata says how pixels are normalized."""

from dataclasses import replace

import numpy as np
import pytest

from quantlens._util.errors import InputError
from quantlens.formats import write_model
from quantlens.graph import ComputedConstant
from quantlens.workspace import Workspace
from support.models import Net
from support.quantizing import quantize
from support.samples import metadata


def described(folder, mean, std):
    """Its samples are dim, so their own range is far from that of all pixels."""
    net = Net()
    graph = net.graph(net.conv(net.input((1, 4, 4, 3), "image"), 4))
    stored = ComputedConstant.holding(metadata(mean, std))
    write_model(replace(graph, metadata=(("TFLITE_METADATA", stored),)), folder / "model.tflite")
    pixels = net.random.integers(40, 160, (16, 1, 4, 4, 3))
    return Workspace(folder / "model.tflite", {"image": np.float32((pixels - mean) / std)})


@pytest.mark.parametrize("mode", ["int8", "uint8", "int16x8"])
@pytest.mark.parametrize(("mean", "std", "zero_point"), [(127.5, 127.5, 128), (0, 255, 0)])
def test_raw_pixels_mean_what_the_metadata_says(mode, mean, std, zero_point, tmp_path):
    result = quantize(described(tmp_path, [mean], [std]), mode=mode, input_type="uint8")
    params = result.inputs[0].params
    assert (params.scale[0], params.zero_point[0]) == (pytest.approx(1 / std), zero_point)
    assert result.row("image").reason.code == "range_from_metadata" and result.sqnr() >= 30


def test_channels_that_no_one_scale_can_normalize_are_refused_unless_a_rule_sets_it(tmp_path):
    workspace = described(tmp_path, [123.7, 116.3, 103.5], [58.4, 57.1, 57.4])
    with pytest.raises(InputError, match="cannot be uint8"):
        quantize(workspace, input_type="uint8")
    by_hand = quantize(workspace, rules=[{"tensor": "image", "range": [-2, 2]}], input_type="uint8")
    assert by_hand.inputs[0].params.scale[0] == pytest.approx(4 / 255)
    assert quantize(workspace, input_type="int8").row("image").reason.code == "measured_range"
