"""Micro's arena. `benchmarks/arena.py` holds it against a build with CMSIS-NN."""

import pytest

from quantlens.cost import arena
from quantlens.formats import read_model
from quantlens.workspace import Workspace
from support import lstm
from support.devices import needs_micro, run_on_micro
from support.models import Net
from support.operators import SHAPE, build
from support.quantizing import quantize, recipe_of
from support.shared import CORPUS, needs_shared

INTEGER = {"target": "tflm", "default_range": [-4, 4], "input_type": "int8", "output_type": "int8"}


def exported(folder, net, *outputs):
    workspace = Workspace(net.save(folder / "model.tflite", *outputs))
    return workspace.snapshot(recipe_of(**INTEGER)).result


@needs_shared
@pytest.mark.parametrize(
    ("model", "used_with_cmsis_nn"),
    [("models/mnist_lstm_int8.tflite", 7456), ("tasks/kws_dscnn/model.tflite", 69984)],
)
def test_it_is_just_over_what_a_build_with_cmsis_nn_uses(model, used_with_cmsis_nn):
    assert 1 <= arena(read_model(CORPUS / model), "tflm").bytes / used_with_cmsis_nn < 1.02


def test_the_peak_has_the_tensor_that_a_skip_connection_keeps(tmp_path):
    net = Net()
    x = net.input((1, 8, 8, 4), "x")
    wide = net.conv(net.conv(x, 16, "first"), 32, "wide")
    found = arena(exported(tmp_path, net, net.add("ADD", [net.conv(wide, 4), x])), "tflm")
    assert found.peak_operator.label == "CONV_2D #1"
    assert [each.name for each in found.peak_tensors] == ["wide", "first", "x"]
    assert found.peak_scratch_bytes == 2 * 2 * (3 * 3 * 16)  # Two windows, in 16 bits.
    assert found.bytes - found.persistent_bytes == 8 * 8 * (32 + 16 + 4) + found.peak_scratch_bytes


def test_helium_needs_more_for_a_depthwise_layer(tmp_path):
    net = Net()
    result = exported(tmp_path, net, *build(net, "DEPTHWISE_CONV_2D", net.input(SHAPE)))
    found = arena(result, "tflm")
    assert found.peak_scratch_bytes == 0 and found.any_build_bytes > found.bytes
    assert f"{found.any_build_bytes:,} with Helium" in found.description


@pytest.mark.parametrize("target", ["litert", "ethos_u"])
def test_other_targets_have_none(target):
    net = Net()
    assert arena(net.graph(net.dense(net.input((1, 4)), 4)), target) is None


@needs_micro
def test_many_small_tensors_get_the_room_that_planning_them_takes(tmp_path):
    net = Net()
    hidden, _ = lstm.unroll(net, lstm.Cell(), [net.input((1, 5), "x")] * 12)
    source = net.save(tmp_path / "model.tflite", hidden[-1])
    result = quantize(source, target="tflm", default_range=[-4, 4], fuse_lstm=False)
    found = result.exported.device.arena
    assert found.bytes > 1.2 * (found.persistent_bytes + result.exported.device.tensor_bytes)
    assert len(run_on_micro(result.path, net.samples(2)["x"], found.bytes)) == 2
