"""The basic kernel, rewritten with one weight tensor a gate."""

import pytest

from quantlens.graph import Table
from support.lstm import FUSED, assert_same_results, kinds, prepare, refusals
from support.models import Net
from support.quantizing import quantize


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.tflite"


def basic_lstm(net, x, h, c, parameters=None):
    """The new h and c, the concatenation and the gates."""
    *rows, units = net.shape(h)
    width = net.shape(x)[-1] + units
    weights, bias = parameters or (
        net.weights((4 * units, width)),
        net.weights((4 * units,), "", 1),
    )
    outputs = [net.tensor((*rows, size)) for size in (units, units, width, 4 * units)]
    options = Table("LSTMOptions", {"fusedActivationFunction": 4, "kernelType": 1})
    net.operator("LSTM", [x, h, weights, bias, c], outputs, options, version=2)
    return outputs


def inputs(net, rows=(1,)):
    return [net.input((*rows, size)) for size in (5, 4, 4)]


@pytest.mark.parametrize("rows", [(1,), (3,), (-1,)])
@pytest.mark.parametrize("fuse_lstm", [False, True])
def test_it_is_split_whatever_fuse_lstm_says(path, rows, fuse_lstm):
    net = Net()
    prepared = prepare(
        net.save(path, *basic_lstm(net, *inputs(net, rows))[:2]), fuse_lstm=fuse_lstm
    )
    assert FUSED in kinds(prepared)
    assert "LSTM" not in kinds(prepared)
    assert_same_results(path, prepared)
    assert kinds(prepare(path, split_lstm_weights=False, fuse_lstm=fuse_lstm)) == ["LSTM"]


def test_steps_still_share_their_weights(path):
    net = Net()
    x, *states = inputs(net)
    parameters = net.weights((16, 9)), net.weights((16,))
    for _ in range(3):
        states = basic_lstm(net, x, *states, parameters)[:2]
    prepared = prepare(net.save(path, *states))
    weights = [op.inputs[1:16] for op in prepared.graph.operators.values() if op.kind == FUSED]
    assert weights == [weights[0]] * 3
    assert_same_results(path, prepared)


def test_a_state_in_variables_still_lasts_from_call_to_call(path):
    net = Net()
    states = [net.tensor((1, 4), is_variable=True) for _ in "hc"]
    prepared = prepare(net.save(path, *basic_lstm(net, net.input((1, 5)), *states)[:2]))
    assert FUSED in kinds(prepared)
    assert_same_results(path, prepared)


def test_it_becomes_an_integer_lstm(path):
    net = Net()
    result = quantize(net.save(path, *basic_lstm(net, *inputs(net))[:2]), net.samples())
    assert result.operand(FUSED, 0).dtype == "int8"
    assert result.sqnr(reset=False) > 25


@pytest.mark.parametrize("mode", ["dynamic", "weight_only"])
def test_it_stays_whole_where_only_that_is_quantized(path, mode):
    net = Net()
    net.save(path, basic_lstm(net, *inputs(net))[0])
    assert refusals(prepare(path, mode=mode, min_elements=100)) == {"lstm_gates_too_small"}
    whole = quantize(path, mode=mode, min_elements=100)
    assert whole.graph.stored_form(whole.operand("LSTM", 2).id).dtype == "int8"


def test_gates_that_are_read(path):
    net = Net()
    h, _, _, gates = basic_lstm(net, *inputs(net))
    assert refusals(prepare(net.save(path, h, gates))) == {"lstm_read_inside"}


def test_a_state_that_is_read_after_it_was_overwritten(path):
    net = Net()
    h, *_ = basic_lstm(net, *inputs(net))
    net.save(path, h, net.add("TANH", [net.inputs[2]]))
    assert refusals(prepare(path)) == {"lstm_state_overwritten"}


def test_a_rule_for_the_basic_kernel_keeps_it(path):
    net = Net()
    net.save(path, basic_lstm(net, *inputs(net))[0])
    prepared = prepare(path, [{"op": "LSTM", "mode": "float"}], mode="dynamic")
    assert (kinds(prepared), refusals(prepared)) == (["LSTM"], {"lstm_mixed_settings"})
