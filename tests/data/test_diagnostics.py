"""Warnings about data that looks wrong for the model, and silence about data that is right."""

from dataclasses import replace

import numpy as np
import pytest

from quantlens.formats import read_model
from quantlens.graph import Params
from support.models import Net
from support.samples import bound, described, metadata, model, values_of
from support.shared import CORPUS, needs_shared

SHAPE = (1, 16, 16, 3)
_WALKS = np.random.default_rng(0).normal(size=(6, 16, 16, 3)).cumsum(1).cumsum(2)
PIXELS = ((_WALKS - _WALKS.min()) / np.ptp(_WALKS) * 255).round().astype(np.uint8)


def ranged(low, high):
    net = Net()
    return net.graph(net.ranged(net.input(SHAPE, "image"), low, high))


def only_diagnostic(data, graph, **settings):
    """Its fix, if it has one, must silence it."""
    (diagnostic,) = bound(data, graph, **settings).diagnostics
    assert not diagnostic.fix or not bound(data, graph, **settings, **diagnostic.fix).diagnostics
    return diagnostic.message


def test_against_a_stored_range():
    message = only_diagnostic(PIXELS, ranged(-1, 1))
    assert "0 to 255, but the model's stored range says −1.00 to 1.00" in message
    assert "Set data.mean=127.5 and data.std=127.5" in message
    for data, low, high in (PIXELS / 255, -1, 1), (PIXELS / 128 - 1, 0, 1):
        assert "Check data.mean" in only_diagnostic(data, ranged(low, high))
    assert not bound(PIXELS / 200, ranged(0, 1)).diagnostics


@pytest.mark.parametrize("stored", [(0, 255), (-1, 1), (0, 6)])
def test_a_stored_range_says_nothing_about_token_ids(stored):
    net = Net()
    ids = net.ranged(net.input((1, 16), "ids"), *stored)
    graph = net.graph(net.add("CAST", [ids], (1, 16), dtype="int32"))
    assert not bound(np.arange(0, 6400, 50.0).reshape(8, 16), graph).warnings


def test_a_stored_range_of_0_to_255_counts_only_if_the_weights_agree():
    def graph(scale):
        net = Net()
        image = net.ranged(net.input(SHAPE, "image"), 0, 255)
        weights = net.weights((4, 3, 3, 3), scale=scale)
        return net.graph(net.add("CONV_2D", [image, weights], (1, 16, 16, 4)))

    assert not bound(PIXELS / 127.5 - 1, graph(0.4)).warnings
    assert not bound(PIXELS, graph(0.4), data_std=255).warnings
    assert not bound(PIXELS * 40.0, ranged(0, 255)).warnings
    assert "stored range says 0 to 255" in only_diagnostic(PIXELS / 255, graph(0.004))


def test_raw_pixels_are_scaled_as_the_metadata_says():
    graph = described(metadata([124, 116, 104], [58]), model(image=SHAPE))
    dataset = bound(PIXELS, graph)
    scaled = (PIXELS - np.float32([124, 116, 104])) / 58
    np.testing.assert_allclose(values_of(dataset), scaled)
    assert "scaled as the model's metadata says" in only_diagnostic(PIXELS, graph)
    np.testing.assert_array_equal(values_of(bound(scaled, graph)), scaled)
    np.testing.assert_array_equal(values_of(bound(PIXELS, graph, data_mean="0,0,0")), PIXELS)


def test_against_the_input_s_quantization():
    net = Net()
    x = net.input(SHAPE, "image", "int8")
    net.tensors[x] = replace(net.tensors[x], params=Params.of(1 / 255, -128))
    assert "quantization says 0 to 1.00. Set data.mean=0 and data.std=255" in only_diagnostic(
        PIXELS, net.graph(x)
    )
    assert not bound(PIXELS.astype(np.int8), net.graph(x)).diagnostics


def test_against_metadata():
    content = metadata([124, 116, 104], [58])
    message = only_diagnostic(
        PIXELS, described(content, model(image=SHAPE)), data_mean=127.5, data_std=64
    )
    assert "metadata says" in message and "data.mean=124,116,104 and data.std=58" in message
    assert not bound(
        PIXELS, described(content, ranged(0, 255))
    ).diagnostics  # It contradicts itself.


def test_damaged_metadata_is_passed_over():
    content = metadata([124, 116, 104], [58])
    assert not bound(PIXELS, described(content[:-9], model(image=SHAPE))).diagnostics
    for at in range(len(content)):
        damaged = content.copy()
        damaged[at] ^= 0xC5
        assert len(bound(PIXELS[:2], described(damaged, model(image=SHAPE)))) == 2


def test_against_the_first_weights():
    def with_weights(scale):
        net = Net()
        inputs = [net.input(SHAPE, "image"), net.weights((4, 3, 3, 3), scale=scale)]
        return net.graph(net.add("CONV_2D", inputs, (1, 16, 16, 4)))

    assert "far smaller" in only_diagnostic(PIXELS, with_weights(0.4))
    assert not bound(PIXELS, with_weights(0.004)).diagnostics
    assert "far larger" in only_diagnostic(PIXELS, with_weights(0.004), data_std=255)


def test_constant_data():
    for data in np.zeros((1, 6)), np.zeros((20, 6)), np.tile(np.arange(6), (20, 1)):
        assert "the same values" in only_diagnostic(data, model(x=(1, 6)))
    quiet = np.zeros((20, 6))
    quiet[1] = 1
    assert not bound(quiet, model(x=(1, 6))).diagnostics
    assert not bound(
        {"x": np.eye(6), "mask": np.ones((6, 6))}, model(x=(6,), mask=(6,))
    ).diagnostics


def test_channels_that_were_reshaped_into_place():
    first = PIXELS.transpose(0, 3, 1, 2)
    for right, wrong in (PIXELS, first), (first, PIXELS):
        graph = model(image=(1, *right.shape[1:]))
        assert not bound(right, graph).diagnostics
        assert "wrong axis" in only_diagnostic(wrong.reshape(right.shape), graph)


@needs_shared
@pytest.mark.parametrize(
    ("task", "std", "wrong"),
    [
        ("cifar10_resnet8", 1, 255),
        ("vww_mobilenet", 255, 1),
        ("mnist_conv_fc", 255, 1),
        ("mnist_lstm", 255, None),
        ("kws_dscnn", 1, None),
        ("kws_basic_lstm", 1, None),
    ],
)
def test_the_corpus_raises_no_false_alarm(task, std, wrong):
    graph = read_model(CORPUS / "tasks" / task / "model.tflite")
    data = CORPUS / "tasks" / task / "calibration.npz"
    assert not bound(data, graph, data_std=std).diagnostics
    assert not wrong or "first layer" in only_diagnostic(data, graph, data_std=wrong)
