"""Warnings about data that looks wrong for the model, and silence about data that is right."""

from dataclasses import replace

import numpy as np
import pytest
from flatbuffers import Builder

from quantlens.formats import read_model
from quantlens.graph import ComputedConstant, Params
from support.models import Net
from support.samples import bound, model
from support.shared import CORPUS, needs_shared

SHAPE = (1, 16, 16, 3)
_WALKS = np.random.default_rng(0).normal(size=(6, 16, 16, 3)).cumsum(1).cumsum(2)
PIXELS = ((_WALKS - _WALKS.min()) / np.ptp(_WALKS) * 255).round().astype(np.uint8)


def ranged(low, high):
    net = Net()
    return net.graph(net.ranged(net.input(SHAPE, "image"), low, high))


def metadata(mean, std):
    """ModelMetadata, down to the NormalizationOptions of the first input."""
    builder = Builder()

    def table(fields, kind=0):
        builder.StartObject(5)
        builder.PrependUint8Slot(0, kind, 0)
        for field, offset in fields.items():
            builder.PrependUOffsetTRelativeSlot(field, offset, 0)
        return builder.EndObject()

    options = table(dict(enumerate(builder.CreateNumpyVector(np.float32(v)) for v in (mean, std))))
    inner = table({1: options}, kind=1)
    for field in 4, 2, 3:
        builder.StartVector(4, 1, 4)
        builder.PrependUOffsetTRelative(inner)
        inner = table({field: builder.EndVector()})
    builder.Finish(inner, b"M001")
    return np.frombuffer(builder.Output(), np.uint8)


def described(content, graph=None):
    stored = ComputedConstant.holding(content)
    return replace(graph or model(image=SHAPE), metadata=(("TFLITE_METADATA", stored),))


def only_doubt(data, graph, **settings):
    """Its fix, if it has one, must silence it."""
    (doubt,) = bound(data, graph, **settings).doubts
    assert not doubt.fix or not bound(data, graph, **settings, **doubt.fix).doubts
    return doubt.message


def test_against_a_stored_range():
    message = only_doubt(PIXELS, ranged(-1, 1))
    assert "0 to 255, but the model's stored range says −1.00 to 1.00" in message
    assert "Set data.mean=127.5 and data.std=127.5" in message
    for data, low, high in (PIXELS / 255, -1, 1), (PIXELS / 255, 0, 255), (PIXELS / 128 - 1, 0, 1):
        assert "Check data.mean" in only_doubt(data, ranged(low, high))
    assert not bound(PIXELS / 200, ranged(0, 1)).doubts


def test_against_the_input_s_quantization():
    net = Net()
    x = net.input(SHAPE, "image", "int8")
    net.tensors[x] = replace(net.tensors[x], params=Params.of(1 / 255, -128))
    assert "quantization says 0 to 1.00. Set data.mean=0 and data.std=255" in only_doubt(
        PIXELS, net.graph(x)
    )
    assert not bound(PIXELS.astype(np.int8), net.graph(x)).doubts


def test_against_metadata():
    content = metadata([124, 116, 104], [58])
    message = only_doubt(PIXELS, described(content), data_mean=127.5, data_std=64)
    assert "metadata says" in message and "data.mean=124,116,104 and data.std=58" in message
    assert not bound(PIXELS, described(content, ranged(0, 255))).doubts  # It contradicts itself.


def test_damaged_metadata_is_passed_over():
    content = metadata([124, 116, 104], [58])
    assert not bound(PIXELS, described(content[:-9])).doubts
    for at in range(len(content)):
        damaged = content.copy()
        damaged[at] ^= 0xC5
        assert len(bound(PIXELS[:2], described(damaged))) == 2


def test_against_the_first_weights():
    def with_weights(scale):
        net = Net()
        inputs = [net.input(SHAPE, "image"), net.weights((4, 3, 3, 3), scale=scale)]
        return net.graph(net.add("CONV_2D", inputs, (1, 16, 16, 4)))

    assert "far smaller" in only_doubt(PIXELS, with_weights(0.4))
    assert not bound(PIXELS, with_weights(0.004)).doubts
    assert "far larger" in only_doubt(PIXELS, with_weights(0.004), data_std=255)


def test_constant_data():
    for data in np.zeros((1, 6)), np.zeros((20, 6)), np.tile(np.arange(6), (20, 1)):
        assert "the same values" in only_doubt(data, model(x=(1, 6)))
    quiet = np.zeros((20, 6))
    quiet[1] = 1
    assert not bound(quiet, model(x=(1, 6))).doubts
    assert not bound({"x": np.eye(6), "mask": np.ones((6, 6))}, model(x=(6,), mask=(6,))).doubts


def test_channels_that_were_reshaped_into_place():
    first = PIXELS.transpose(0, 3, 1, 2)
    for right, wrong in (PIXELS, first), (first, PIXELS):
        graph = model(image=(1, *right.shape[1:]))
        assert not bound(right, graph).doubts
        assert "wrong axis" in only_doubt(wrong.reshape(right.shape), graph)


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
    assert not bound(data, graph, data_std=std).doubts
    assert not wrong or "first layer" in only_doubt(data, graph, data_std=wrong)
