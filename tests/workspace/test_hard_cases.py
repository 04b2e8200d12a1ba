"""The shared models that other quantizers get wrong."""

import numpy as np
import pytest

from quantlens.explain import export_warnings
from quantlens.workspace import Workspace
from support import litert
from support.quantizing import quantize
from support.shared import CASES, needs_shared

pytestmark = needs_shared


def boxes_and_scores(result, again):
    expected, actual = (litert.run(path, result.data)[0] for path in (result.source, result.path))
    scores = result.row("scores").shape[-1]
    np.testing.assert_allclose(actual[..., -scores:], expected[..., -scores:], atol=0.05)
    assert "float32" in export_warnings(again(output_type="int8").exported)[0]


def pad_lowest_float(result, again):
    assert not result.float_kinds and result.row("out").scale[0] < 0.1


def dead_relu(result, again):
    assert result.row("dead").reason.code == "dead_tensor"


def tiny_block(result, again):
    assert again(mode="dynamic", weight_bits=4, block_size=32).sqnr() >= 17


def wide_no_bias(result, again):
    assert again(mode="int16x8").sqnr() >= 25


def float_island(result, again):
    assert result.float_kinds == ["SIN"]
    assert result.row("wave").reason.code == "no_integer_kernel"


def output_also_read(result, again):
    result = again(output_type="uint8")
    assert [output.dtype for output in result.outputs] == ["uint8", "uint8"]
    assert result.operand("FULLY_CONNECTED", 0, nth=1) is result.result("FULLY_CONNECTED")


def integer_tail(result, again):
    assert [output.dtype for output in again(output_type="int8").outputs] == ["int8", "int32"]


def gelu_between(result, again):
    result = again(rules=[{"op": "GELU", "mode": "int16x8"}])
    assert (result.row("up").type, result.row("gelu").type) == ("int8", "int16")
    assert result.sqnr() >= 25


def small_peephole(result, again):
    kind, slots = "UNIDIRECTIONAL_SEQUENCE_LSTM", range(1, 12)
    skipped = again(mode="dynamic")
    assert {skipped.operand(kind, slot).dtype for slot in slots} == {"float32"}
    assert "peephole_i" in skipped.row("input_to_f").reason.caused_by
    everything = again(mode="dynamic", min_elements=1)
    assert {everything.operand(kind, slot).dtype for slot in slots} == {"int8"}


def keras_lstm_while(result, again):
    result = again(fuse_lstm=False)
    assert result.kinds.count("WHILE") == 2 and result.all_layers_integer and result.sqnr() >= 23


def variable_state(result, again):
    assert result.result("READ_VARIABLE").dtype == "int8"


def weights_behind_transpose(result, again):
    assert again(mode="dynamic").operand("CONV_2D", 1).dtype == "int8"
    assert again(weight_bits=4).operand("CONV_2D", 1).dtype == "int4"


def stale_stored_range(result, again):
    assert not export_warnings(result.exported)


def _outputs(result, unseen):
    return (litert.run(path, unseen)[0] for path in (result.source, result.path))


def many_classes(result, unseen):
    expected, actual = _outputs(result, unseen)
    assert (expected.argmax(-1) == actual.argmax(-1)).mean() >= 0.85


def flat_softmax_unseen(result, unseen):
    np.testing.assert_allclose(litert.run(result.path, unseen)[0].sum(-1), 1, atol=0.01)


def raw_features(result, unseen):
    assert result.sqnr(unseen) >= 20


def log_of_filter_bank(result, unseen):
    assert result.sqnr(unseen) >= 25


def decode_in_place(result, unseen):
    expected, actual = _outputs(result, unseen)
    np.testing.assert_allclose(actual[..., -4:], expected[..., -4:], atol=0.05)


JUDGED_BY_TASK = [
    many_classes,
    flat_softmax_unseen,
    raw_features,
    log_of_filter_bank,
    decode_in_place,
]
# One needs more than the plain plan, and the other has several signatures.
OTHERS = {"uneven_silu_channels", "decoder_block", *(each.__name__ for each in JUDGED_BY_TASK)}


@pytest.mark.parametrize("check", JUDGED_BY_TASK)
def test_case_on_unseen_samples(check, tmp_path):
    x = np.load(CASES / f"{check.__name__}.npz")["x"]
    workspace = Workspace(CASES / f"{check.__name__}.tflite", {"x": x[:32]})
    check(quantize(workspace, to=tmp_path / "quantized.tflite"), {"x": x[32:]})


@pytest.mark.parametrize("name", sorted({path.stem for path in CASES.glob("*.tflite")} - OTHERS))
def test_case(name, tmp_path):
    workspace = Workspace(CASES / f"{name}.tflite", CASES / f"{name}.npz")

    def again(**settings):
        return quantize(workspace, to=tmp_path / "quantized.tflite", **settings)

    result = again()
    assert result.all_layers_integer
    assert result.sqnr() >= (23 if name.startswith("keras_") else 25)
    if name in globals():  # The function of the case's name asks for more.
        globals()[name](result, again)


def test_uneven_silu_channels_by_default(tmp_path):
    x = np.load(CASES / "uneven_silu_channels.npz")["x"]
    workspace = Workspace(CASES / "uneven_silu_channels.tflite", {"x": x[:32]})
    result = quantize(workspace, to=tmp_path / "quantized.tflite", effort="auto", hold_out=0.25)
    assert result.sqnr({"x": x[32:]}) >= 20
