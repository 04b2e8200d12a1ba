"""The small values before a logarithm, a root or a division, however they are made."""

import numpy as np
import pytest

from quantlens.graph import Table
from support import litert
from support.models import RELU, Net
from support.quantizing import measured, opened, quantize


def filter_bank(net, x, offset=0.0):
    bank = net.constant(net.random.uniform(0, 1, (8, net.shape(x)[-1])) ** 4)
    return net.dense_with(x, bank, net.constant(np.full(8, offset)), "bank")


def spectra(net, width=32):
    loudness = 10 ** net.random.uniform(-5, 1, (32, 10, 1))
    return net.random.exponential(size=(32, 10, width)) * loudness


@pytest.mark.parametrize("offset_in", ["bias", "add", "maximum"])
def test_a_filter_bank_before_a_logarithm_stays_float(offset_in, tmp_path):
    net = Net()
    bands = filter_bank(net, net.input((1, 10, 32), "x"), 1e-3 if offset_in == "bias" else 0)
    if offset_in != "bias":
        bands = net.add(offset_in.upper(), [bands, net.constant(1e-3)])
    result = quantize(
        measured(tmp_path, net, net.dense(net.add("LOG", [bands]), 4), x=spectra(net))
    )
    (bank,) = result.row("bank").became or ["bank"]  # An ADD becomes the bias.
    assert result.row(bank).reason.code == "feeds_steep_operator"
    assert result.operand("FULLY_CONNECTED", 1, nth=1).dtype == "int8"
    assert result.sqnr() >= 35


@pytest.mark.parametrize("transform", ["matrices", "RFFT2D"])
def test_a_whole_audio_front_end_stays_float(transform, tmp_path):
    net = Net()
    frames = net.times(net.input((10, 64), "x"), np.hanning(64), "windowed")
    if transform == "matrices":
        angles = np.outer(np.arange(33), np.arange(64)) * 2 * np.pi / 64
        parts = [net.dense_with(frames, net.constant(f(angles))) for f in (np.cos, np.sin)]
        size = net.add("SQRT", [net.add("ADD", [net.add("MUL", [each, each]) for each in parts])])
    else:
        rows = [net.reshape(frames, (10, 1, 64)), net.indices([1, 64])]
        spectrum = net.add("RFFT2D", rows, (10, 1, 33), dtype="complex64")
        size = net.reshape(net.add("COMPLEX_ABS", [spectrum]), (10, 33))
    log_mel = net.add("LOG", [net.add("ADD", [filter_bank(net, size), net.constant(1e-3)])])
    x = net.random.normal(size=(32, 10, 64)) * 10 ** net.random.uniform(-4, 0, (32, 10, 1))
    result = quantize(measured(tmp_path, net, log_mel, net.dense(log_mel, 4), x=x))
    assert result.row("windowed").reason.code == "feeds_steep_operator"
    assert np.isfinite(litert.run(result.path, result.data)[0]).all() and result.sqnr() >= 35


@pytest.mark.parametrize("kind", ["SQRT", "RSQRT", "DIV", 0.3, -0.5])
def test_a_filter_bank_before_a_root_or_a_division_stays_float(kind, tmp_path):
    net = Net()
    bands = filter_bank(net, net.input((1, 10, 32), "x"), 1e-6)
    if isinstance(kind, float):
        output = net.add("POW", [bands, net.constant(kind)])
    else:
        output = net.add(kind, [net.constant(1.0), bands] if kind == "DIV" else [bands], (1, 10, 8))
    result = quantize(measured(tmp_path, net, output, x=spectra(net)))
    assert result.row("bank").reason.code == "feeds_steep_operator" and result.sqnr() >= 30


@pytest.mark.parametrize("power", [0.5, 2.0])
def test_a_power_of_values_that_are_seldom_small_leaves_its_layer_integer(power, tmp_path):
    net = Net()
    output = net.add("POW", [filter_bank(net, net.input((1, 10, 32), "x")), net.constant(power)])
    result = quantize(measured(tmp_path, net, output, x=net.random.uniform(0, 1, (32, 10, 32))))
    assert result.float_kinds == ["POW"] and result.sqnr() >= 35


@pytest.mark.parametrize("last", ["ABS", "SOFTMAX"])
def test_a_logarithm_after_a_network_leaves_its_hidden_layers_integer(last, tmp_path):
    net = Net()
    hidden = net.dense(net.dense(net.input((1, 16), "x"), 32, "first", RELU), 32, "second", RELU)
    logits = net.times(net.dense(hidden, 8), 4.0)
    small = net.softmax(logits) if last == "SOFTMAX" else net.add("ABS", [logits])
    result = quantize(measured(tmp_path, net, net.add("LOG", [small])))
    assert result.row("first").type == result.row("second").type == "int8"
    assert last in result.float_kinds and np.isfinite(litert.run(result.path, result.data)[0]).all()


def test_a_stored_range_that_comes_near_zero_protects_a_divisor(tmp_path):
    net = Net()
    x = net.ranged(net.input((1, 8), "x"), 0, 5)
    divisor = net.ranged(net.add("ADD", [x, net.constant(1e-4)], name="divisor"), 1e-4, 5)
    result = quantize(opened(tmp_path, net, net.add("DIV", [net.constant(1.0), divisor], (1, 8))))
    assert result.sqnr({"x": np.linspace(0, 0.01, 8, dtype=np.float32).reshape(1, 1, 8)}) >= 60


def test_a_layer_norm_of_ordinary_values_stays_integer(tmp_path):
    net = Net()
    x, keep = net.dense(net.input((4, 32), "x"), 32), Table("ReducerOptions", {"keepDims": True})
    variance = net.add("MEAN", [net.add("MUL", [x, x]), net.indices([1])], (4, 1), keep)
    scale = net.add("RSQRT", [net.add("ADD", [variance, net.constant(1e-5)])])
    assert not quantize(measured(tmp_path, net, net.add("MUL", [x, scale]))).float_kinds
