"""Multiply-accumulates, and the estimate of time."""

import pytest

from quantlens.cost import estimated_time, multiply_accumulates
from quantlens.graph import Table
from quantlens.workspace import Workspace
from support import lstm
from support.models import RELU, Net
from support.operators import SHAPE, build
from support.quantizing import recipe_of

STEP = 16 * (32 + 16)  # One gate of the builders' cells, at one step.


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("CONV_2D", 4 * 4 * 32 * (3 * 3 * 32)),
        ("DEPTHWISE_CONV_2D", 4 * 4 * 32 * (3 * 3)),
        ("TRANSPOSE_CONV", 4 * 4 * 32 * (3 * 3 * 8)),
        ("CONV_3D", 4 * 4 * 32 * (3 * 3 * 32)),
        ("CONV_3D_TRANSPOSE", 4 * 4 * 32 * (3 * 3 * 32)),
        ("FULLY_CONNECTED", 4 * 4 * 32 * 32),
        ("BATCH_MATMUL", 4 * 4 * 32 * 32),
        ("UNIDIRECTIONAL_SEQUENCE_LSTM", 16 * 4 * STEP),
        ("BIDIRECTIONAL_SEQUENCE_LSTM", 2 * 16 * 4 * STEP),
        ("UNIDIRECTIONAL_SEQUENCE_RNN", 16 * STEP),
        ("SVDF", 16 * (32 * 32 + 32 * 4)),
        ("GATHER", 0),
        ("MUL", 0),
    ],
)
def test_each_kind_of_layer(kind, expected):
    net = Net()
    assert multiply_accumulates(net.graph(*build(net, kind, net.input(SHAPE)))) == expected


def test_a_product_of_two_activations_with_the_first_transposed():
    net = Net()
    operands = [net.input((2, 7, 3)), net.input((2, 7, 5))]
    product = net.add("BATCH_MATMUL", operands, (2, 3, 5), Table("BatchMatMulOptions", {"adjX": 1}))
    assert multiply_accumulates(net.graph(product)) == 2 * 3 * 5 * 7


def test_a_loop_counts_as_much_as_the_lstm_that_it_fuses_into(tmp_path):
    net, others, cell = Net(), [], lstm.Cell()
    states = [net.input((1, cell.units)) for _ in "hc"]
    _, last, _ = lstm.loop(net, [cell], net.input((1, 9, cell.width)), states, others, axis=1)
    workspace = Workspace(net.save(tmp_path / "model.tflite", last, others=others))
    fused = workspace.snapshot(recipe_of(mode="float", fuse_lstm=True)).result
    assert "WHILE" not in {each.kind for each in fused.operators.values()}
    expected = 9 * 4 * cell.units * (cell.width + cell.units)
    assert multiply_accumulates(workspace.source) == multiply_accumulates(fused) == expected


def test_the_estimate_puts_the_modes_in_the_order_of_their_kernels(tmp_path):
    net = Net()
    features = net.conv(net.conv(net.input((1, 32, 32, 32)), 64, activation=RELU), 64)
    workspace = Workspace(net.save(tmp_path / "model.tflite", features))

    def ratio(mode, target="litert"):
        result = workspace.snapshot(recipe_of(mode=mode, default_range=[-4, 4])).result
        return estimated_time(result, target) / estimated_time(workspace.source, target)

    assert ratio("int8") < ratio("dynamic") < ratio("float16") == 1 < 10 < ratio("int16x8")
    assert ratio("int8", "tflm") < ratio("int16x8", "tflm") < 1
