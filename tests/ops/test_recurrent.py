"""The integer and hybrid kernels of fused LSTMs, SVDF and RNN, and state between samples."""

import math

import numpy as np
import pytest
from pytest import approx

from quantlens._util.errors import InputError
from quantlens.explain import export_warnings
from quantlens.graph import Table
from support import litert
from support.models import Net
from support.operators import SHAPE, build, lstm_operands, svdf
from support.quantizing import measured, opened, quantize

KIND = "UNIDIRECTIONAL_SEQUENCE_LSTM"
RELU, TANH, CELLS = 1, 4, 16


def lstm(net, options=None, kind=KIND, **parts):
    """Two sequences of five steps, or one step of them."""
    fields = {"fusedActivationFunction": TANH, **(options or {})}
    steps = (2,) if kind == "LSTM" else (5, 2) if fields.get("timeMajor") else (2, 5)
    x = net.input((*steps, 12), "x")
    table = Table("LSTMOptions" if kind == "LSTM" else "UnidirectionalSequenceLSTMOptions", fields)
    shape = (*steps, parts.get("projection") or CELLS)
    return net.add(kind, [x, *lstm_operands(net, 12, batch=2, **parts)], shape, table, "y")


def cell_state(result):
    return result.snapshot.graph.writers[result.snapshot.find("y")].inputs[19]


VARIANTS = {
    "plain": {},
    "peepholes": {"peepholes": True},
    "projection": {"projection": 8},
    "layer norm": {"norm": True},
    "coupled": {"coupled": True},
    "time major": {"options": {"timeMajor": True}},
    "clipped": {"projection": 8, "options": {"cellClip": 0.4, "projClip": 0.15}},
    "everything": {"peepholes": True, "projection": CELLS, "norm": True, "coupled": True},
    "one step": {"kind": "LSTM", "peepholes": True, "norm": True},
    "one step, projected": {"kind": "LSTM", "projection": 8, "coupled": True},
}


@pytest.mark.parametrize("name", VARIANTS)
def test_each_option_is_replayed_and_runs_on_the_integer_and_hybrid_kernels(name, tmp_path):
    net = Net()
    output = lstm(net, **VARIANTS[name])
    workspace = measured(tmp_path, net, output)
    result = quantize(workspace)
    (operator,) = (op for op in result.graph.operators.values() if "LSTM" in op.kind)
    x, h, c = (result.graph.tensors[operator.inputs[slot]] for slot in (0, 18, 19))
    assert (x.dtype, h.dtype, c.dtype, len(operator.intermediates)) == ("int8", "int8", "int16", 5)
    assert h.params == result.graph.tensors[operator.outputs[0]].params
    assert math.log2(c.params.largest_scale) in range(-15, -8)
    assert result.sqnr() >= 26

    # The output state is known only from the replay, and the output only from the float kernel.
    replayed, kernel = (result.snapshot.stats[id] for id in (net.operators[-1].inputs[18], output))
    assert replayed.range == approx(kernel.range, rel=1e-4)
    assert quantize(workspace, mode="dynamic", min_elements=0).sqnr() >= 28


def test_the_scales_inside_an_integer_lstm(tmp_path):
    net = Net()
    result = quantize(measured(tmp_path, net, lstm(net, projection=8)))
    operator, tensors = result.operators(KIND)[0], result.graph.tensors
    scales = [id and tensors[id].params.largest_scale for id in operator.inputs]
    hidden = tensors[operator.intermediates[4]].params
    assert hidden.zero_point == [0]
    assert scales[12:16] == approx([scales[0] * each for each in scales[1:5]])
    assert scales[17] == approx(scales[16] * hidden.largest_scale)
    largest = result.snapshot.stats[cell_state(result)].range.magnitude
    assert scales[19] == 2.0 ** (max(0, math.ceil(math.log2(largest))) - 15)


def test_a_cell_state_beyond_the_largest_scale_is_warned_of(tmp_path):
    net = Net()
    output = lstm(net)
    net.ranged(net.operators[-1].inputs[19], -500, 500)
    result = quantize(opened(tmp_path, net, output), default_range=(-1, 1))
    assert result.operand(KIND, 19).params.largest_scale == 2**-9
    assert any("saturates at ±64" in warning for warning in export_warnings(result.exported))


@pytest.mark.parametrize(
    ("make", "mode", "cause"),
    [
        (lambda net: lstm(net, peepholes=True, projection=8), "int8", "peepholes"),
        (lambda net: lstm(net, {"fusedActivationFunction": RELU}), "int8", "tanh"),
        (lstm, "int16x8", "no int16 kernel"),
        (lstm, "uint8", "no uint8 kernel"),
        (lambda net: svdf(net, "SVDF", net.input(SHAPE, "x"), activation=0), "int8", "RELU"),
        (lambda net: build(net, "RNN", net.input(SHAPE, "x"))[0], "int8", "no int8 kernel"),
    ],
)
def test_where_the_integer_kernel_is_wrong_or_missing_it_is_hybrid(make, mode, cause, tmp_path):
    net = Net()
    output = make(net)
    workspace = opened(tmp_path, net, output)
    result = quantize(workspace, net.samples(), mode=mode, default_range=(-4, 4))
    assert result.row(output).reason.code == "hybrid_instead"
    assert cause in result.row(output).reason.message
    assert result.operand(net.operators[-1].kind, 1).dtype == "int8"
    assert result.sqnr() >= 28


def test_an_lstm_keeps_its_state_between_samples_only_in_a_stream(tmp_path):
    net = Net()
    output = lstm(net, kind="LSTM")
    workspace = measured(tmp_path, net, output, x=np.repeat(net.samples(1)["x"], 16, axis=0))
    for stream in "auto", True:
        result = quantize(workspace, data_stream=stream, check=stream is True)
        (expected,) = litert.run(result.source, result.data, reset=stream == "auto")
        assert result.snapshot.stats[output].range == approx((expected.min(), expected.max()))
    assert result.sqnr(reset=False) >= 30
    assert result.exported.check.sqnr["builtin"]["y"] >= 30


def test_an_svdf_in_a_stream(tmp_path):
    net = Net()
    workspace = measured(tmp_path, net, svdf(net, "SVDF", net.input(SHAPE, "x")))
    result = quantize(workspace, data_stream=True)
    assert np.abs(result.operand("SVDF", 2).values()).max() == 512
    assert result.all_layers_integer and result.sqnr(reset=False) >= 30


def leaky_sum(net):
    x, state = net.input((1, 4), "x"), net.input((4,), "state")
    return net.add("ADD", [x, net.times(state, 0.5)], name="next")


def test_feedback_shows_calibration_the_real_state_and_gives_both_ends_one_scale(tmp_path):
    net = Net()
    workspace = opened(tmp_path, net, leaky_sum(net), data={"x": np.ones((4, 4))})
    for mode, dtype in (
        ("int8", "int8"),
        ("int8", "uint8"),
        ("uint8", "uint8"),
        ("int16x8", "int16"),
    ):
        edges = {"input_type": dtype, "output_type": dtype}
        result = quantize(workspace, mode=mode, data_feedback={"state": "next"}, **edges)
        assert result.snapshot.stats[result.snapshot.find("state")].range == (0, 1.75)
        assert result.inputs[1].encoding == result.outputs[0].encoding
    checked = quantize(workspace, data_feedback={"state": "next"}, check=True).exported.check
    assert checked.sqnr["XNNPACK"]["next"] >= 35


def test_a_fed_back_state_with_a_fixed_scale(tmp_path):
    net = Net()
    both = net.concat([net.input((1, 8), "x"), net.input((1, 8), "state")])
    output = net.add("TANH", [net.dense(both, 8)], name="next")
    workspace = opened(tmp_path, net, output, data={"x": net.samples()["x"]})
    result = quantize(workspace, data_feedback="state=next", input_type="int8", output_type="int8")
    assert result.inputs[1].encoding == result.outputs[0].encoding
    assert result.sqnr({**result.data, "state": np.tanh(net.samples()["state"])}) >= 30


def test_a_fed_back_cache_may_grow(tmp_path):
    net = Net()
    parts = [net.input((1, -1), "cache"), net.input((1, 2), "x")]
    options = Table("ConcatenationOptions", {"axis": 1})
    output = net.add("CONCATENATION", parts, options=options, name="longer")
    workspace = opened(tmp_path, net, output, data={"x": np.ones((3, 2))})
    result = quantize(workspace, data_feedback="cache=longer")
    assert result.snapshot.stats[output].count == 3 + 5 + 7


def test_feedback_between_unknown_names_is_refused(tmp_path):
    net = Net()
    with pytest.raises(InputError, match=r"no such output. Did you mean 'next'"):
        quantize(opened(tmp_path, net, leaky_sum(net)), data_feedback="state=nxt")


@pytest.mark.parametrize("mode", ["int8", "uint8", "int16x8"])
def test_an_unfused_cell_is_integer_throughout_with_one_scale_for_each_state(mode, tmp_path):
    net = Net()
    x, h, c = (net.input((1, 8), name) for name in "xhc")
    i, g, f, o = net.split(net.dense(net.concat([x, h]), 32, "gates"), *"igfo")
    kept = net.add("MUL", [net.add("LOGISTIC", [f]), c])
    new = net.add("MUL", [net.add("LOGISTIC", [i]), net.add("TANH", [g])])
    c = net.add("ADD", [kept, new], name="new_c")
    h = net.add("MUL", [net.add("LOGISTIC", [o]), net.add("TANH", [c])], name="new_h")
    workspace = opened(tmp_path, net, h, c, data={"x": net.samples(64)["x"]})
    dtype = mode.removesuffix("x8")
    settings = {"input_type": dtype, "output_type": dtype, "data_feedback": "h=new_h, c=new_c"}
    result = quantize(workspace, mode=mode, fuse_lstm=False, strict=True, check=True, **settings)
    assert {result.row(name).scale[0] for name in "igfo"} == {result.row("gates").scale[0]}
    assert [each.encoding for each in result.inputs[1:]] == [
        each.encoding for each in result.outputs
    ]
    assert min(result.exported.check.sqnr["builtin"].values()) >= 26
