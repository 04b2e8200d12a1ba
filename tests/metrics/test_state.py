"""Recognising recurrent state."""

import pytest

from quantlens.formats import read_model
from quantlens.graph.builder import Builder
from quantlens.metrics.tasks import find_state
from support.shared import CASES, CORPUS, needs_shared

ROW = (1, 8)


def layer(b, curve, *inputs):
    joined = b.add("CONCATENATION", inputs, (1, 8 * len(inputs)))
    return b.add(curve, [b.add("FULLY_CONNECTED", [joined], ROW)])


def lstm(b, x, h, c):
    kept = b.add("MUL", [layer(b, "LOGISTIC", x, h), c])
    new = b.add("MUL", [layer(b, "LOGISTIC", x, h), layer(b, "TANH", x, h)])
    cell = b.add("ADD", [kept, new])
    return b.add("MUL", [layer(b, "LOGISTIC", x, h), b.add("TANH", [cell])]), cell


def test_two_lstm_layers_whose_tensors_all_have_one_shape():
    b = Builder()
    x, c2, h2, h1, c1 = (b.input(ROW) for _ in range(5))
    first = lstm(b, x, h1, c1)
    second = lstm(b, first[0], h2, c2)
    graph = b.graph(b.add("FULLY_CONNECTED", [second[0]]), *second, *first)
    assert find_state(graph) == dict(zip((h1, c1, h2, c2), first + second, strict=True))


def test_a_gru():
    b = Builder()
    x, h = b.input(ROW), b.input(ROW)
    new = layer(b, "TANH", x, h)
    state = b.add("ADD", [new, b.add("MUL", [layer(b, "LOGISTIC", x, h), b.add("SUB", [h, new])])])
    assert find_state(b.graph(b.add("FULLY_CONNECTED", [state]), state)) == {h: state}


def test_a_buffer_that_frames_are_pushed_into():
    b = Builder()
    x, past = b.input((1, 1, 8)), b.input((1, 4, 8))
    window = b.add("CONCATENATION", [past, x], (1, 5, 8))
    kept = b.add("STRIDED_SLICE", [window], (1, 4, 8))
    assert find_state(b.graph(b.add("CONV_2D", [window], ROW), kept)) == {past: kept}


def test_equal_shapes_are_not_enough():
    b = Builder()
    first, second = b.input(ROW), b.input(ROW)
    masked = b.add("MUL", [first, layer(b, "LOGISTIC", first, second)])
    outputs = layer(b, "TANH", first, second), b.add("ADD", [masked, second])
    assert find_state(b.graph(*outputs)) == {}


@needs_shared
@pytest.mark.parametrize(
    ("path", "count"),
    [
        (CORPUS / "models/dtln_1.tflite", 1),
        (CASES / "lstm_cell.tflite", 2),
        (CASES / "attention_mask.tflite", 0),
        (CASES / "shared_bias.tflite", 0),
    ],
)
def test_shipped_models(path, count):
    assert len(find_state(read_model(path))) == count
