"""Fusing the recurrent models that real converters wrote."""

import shutil

import numpy as np
import pytest

from support.lstm import FUSED, assert_same_results, kinds, prepare, refusals
from support.quantizing import quantize
from support.shared import CASES, CORPUS, needs_shared

pytestmark = needs_shared

DTLN = CORPUS / "models" / "dtln_1.tflite"


@pytest.mark.parametrize(
    ("source", "layers", "most_operators"),
    [
        (CASES / "lstm_cell.tflite", 1, 6),
        (CASES / "keras_lstm_unrolled.tflite", 1, 7),
        (CASES / "keras_lstm_while.tflite", 2, 16),
        (DTLN, 2, 25),
        (CORPUS / "tasks" / "kws_basic_lstm" / "model.tflite", 1, 6),
    ],
)
def test_fused_and_unfused_agree(tmp_path, source, layers, most_operators):
    source = shutil.copyfile(source, tmp_path / source.name)
    prepared = prepare(source, fuse_lstm=True)
    assert (kinds(prepared).count(FUSED), refusals(prepared)) == (layers, set())
    assert len(kinds(prepared)) <= most_operators
    assert_same_results(source, prepared)


@pytest.mark.parametrize(
    ("case", "code"),
    [("lstm_cell_gate_read", "lstm_read_inside"), ("keras_gru_while", "gru_not_fused")],
)
def test_a_near_miss_says_why_on_its_weights(tmp_path, case, code):
    result = quantize(CASES / f"{case}.tflite", to=tmp_path / "out.tflite", mode="float")
    assert FUSED not in result.kinds
    graph = result.snapshot.prepared.graph
    dense = [op for op in graph.operators.values() if op.kind == "FULLY_CONNECTED"]
    assert code in result.codes(dense[-1].inputs[1])


@pytest.mark.parametrize("mode", ["dynamic", "weight_only"])
def test_a_fused_streaming_model_still_shrinks(tmp_path, mode):
    result = quantize(DTLN, to=tmp_path / "out.tflite", mode=mode, fuse_lstm=True)
    assert result.kinds.count(FUSED) == 2
    assert result.path.stat().st_size < 0.3 * DTLN.stat().st_size
    graph, values = result.graph, np.random.default_rng(0)
    inputs = (graph.tensors[id] for id in graph.subgraphs[0].inputs)
    assert result.sqnr({each.name: values.normal(size=(8, *each.shape)) for each in inputs}) >= 20
