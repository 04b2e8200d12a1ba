"""Weights that several signatures or a tied embedding share are stored once, and read rightly."""

from collections import Counter

import numpy as np
import pytest

from quantlens.formats import write_model
from quantlens.graph import Graph, Table
from quantlens.workspace import Workspace
from support import litert
from support.models import Net
from support.quantizing import EVERY_METHOD, quantize
from support.transformers import decoder

BLOCKS = {"mode": "dynamic", "weight_bits": 4, "block_size": 32}
ALL_INTEGER = {"min_agreement": 0}
# The embedding, four projections, and the gate, up and down layers.
MATRICES = {(96, 64): 1, (64, 64): 4, (128, 64): 2, (64, 128): 1}


def saved(folder, graph, samples):
    write_model(graph, folder / "model.tflite")
    return Workspace(folder / "model.tflite", samples)


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    return saved(tmp_path_factory.mktemp("decoder"), *decoder(shares_buffers=False))


def stored(result, dtype=None):
    """How many buffers the file has of each shape of matrix."""
    matrices = (
        each for each in result.graph.tensors.values() if each.data and len(each.shape) == 2
    )
    tensors = (each for each in matrices if "/rotation" not in each.name)  # A method adds that one.
    buffers = {each.data: each for each in tensors}.values()
    is_scales = {each: each.name.endswith("_scales") for each in buffers}
    assert sum(is_scales.values()) <= len(buffers) / 2
    return Counter(
        each.shape for each in buffers if not is_scales[each] and dtype in (None, each.dtype)
    )


def sqnr(result):
    keys = [signature.key for signature in result.graph.signatures]
    calls = [
        (
            key,
            {
                name.partition("/")[2]: column[0]
                for name, column in result.data.items()
                if name.startswith(key)
            },
        )
        for key in keys
    ]
    return litert.sqnr_of_calls(result.source, result.path, calls)


@pytest.mark.parametrize(
    ("settings", "dtype", "least_sqnr"),
    [
        ({"mode": "float"}, "float32", 100),
        ({"mode": "float16"}, "float16", 55),
        ({"mode": "weight_only"}, "int8", 35),
        ({"mode": "dynamic"}, "int8", 30),
        (BLOCKS, "int4", 12),
        ({"mode": "int8"}, "int8", 20),
        ({"mode": "int8", **ALL_INTEGER}, "int8", 20),
        ({"mode": "int8", "weight_bits": 4}, "int4", 10),
        ({"mode": "int16x8"}, "int8", 30),
        ({"mode": "uint8"}, "uint8", 18),
        ({**BLOCKS, **EVERY_METHOD}, "int4", 12),
        # Ranges for the task clip the low logits, on purpose.
        ({"mode": "int8", **EVERY_METHOD, "task_ranges": False}, "int8", 20),
    ],
    ids=lambda each: each["mode"] if isinstance(each, dict) else "",
)
def test_each_weight_is_stored_once_in_every_mode(workspace, settings, dtype, least_sqnr):
    result = quantize(workspace, **settings)
    assert stored(result) == stored(result, dtype) == MATRICES
    assert sqnr(result) >= least_sqnr


@pytest.mark.parametrize(
    ("settings", "rule", "prefill_type"),
    [
        (BLOCKS, {"weight_bits": 8}, "int8"),
        (BLOCKS, {"mode": "int8"}, "int4"),
        ({}, {"weight_bits": 4}, "int4"),
        ({}, {"per_channel": False}, "int8"),
        ({}, {"mode": "int16x8"}, "int8"),
        ({}, {"mode": "dynamic"}, "int8"),
        ({}, {"mode": "float"}, "float32"),
    ],
    ids=str,
)
def test_a_rule_for_one_signatures_layers_keeps_one_copy(workspace, settings, rule, prefill_type):
    rules = [{"block": "decode/gated_mlp", **rule}, {"tensor": "decode/logits", **rule}]
    result = quantize(workspace, rules=rules, **settings)
    assert stored(result) == MATRICES
    assert result.row("prefill/mlp/up/w").type == prefill_type
    assert sqnr(result) >= 10


def test_a_mode_with_the_same_weights_stays_with_its_own_signature(workspace):
    result = quantize(workspace, rules=[{"block": "decode/gated_mlp", "mode": "int16x8"}])
    assert [result.row(f"{key}/mlp/up").type for key in ("prefill", "decode")] == ["int8", "int16"]


def test_a_range_on_one_copy_clips_them_all(workspace):
    result = quantize(workspace, rules=[{"tensor": "decode/mlp/up/w", "range": (-0.2, 0.2)}])
    assert stored(result) == MATRICES
    assert result.row("prefill/mlp/up/w").range == [-0.2, 0.2]


def test_share_weights_can_be_turned_off(workspace):
    result = quantize(workspace, mode="dynamic", share_weights=False)
    assert stored(result) == {shape: 2 * count for shape, count in MATRICES.items()}


def test_a_signature_without_data_reads_the_others_integers(tmp_path):
    graph, samples = decoder()
    prefill = {name: values for name, values in samples.items() if name.startswith("prefill")}
    result = quantize(saved(tmp_path, graph, prefill))
    result.data = samples
    assert stored(result, "int8") == stored(result) == MATRICES
    assert "hybrid_to_share" in result.codes("decode/mlp/up")
    assert sqnr(result) >= 20


def two_signatures(build, gains=(1, 1)):
    """Each has its own buffers, with the same weights."""
    subgraphs, signatures, samples = [], [], {}
    for index, key in enumerate(["long", "short"]):
        net = Net(index)
        net.random = np.random.default_rng(0)
        y = build(net, net.input((2 - index, 32), "x"))
        subgraphs.append(net.subgraph(y))
        signatures.append(net.signature(key, y))
        samples[f"{key}/x"] = net.samples()["x"] * gains[index]
    return Graph(tuple(subgraphs), tuple(signatures)), samples


def test_a_dead_channel_is_widened_alike_for_inputs_of_other_scales(tmp_path):
    def build(net, x):
        weights = net.random.normal(size=(16, 32)) * ([[1e-9]] + [[1]] * 15)
        return net.dense_with(x, net.constant(weights), net.constant(np.ones(16)))

    result = quantize(saved(tmp_path, *two_signatures(build, gains=(1, 0.1))))
    assert stored(result) == {(16, 32): 1}
    assert sqnr(result) >= 30


@pytest.mark.parametrize("settings", [{}, {"rescale_channels": True}], ids=str)
def test_no_pass_or_method_gives_a_signature_weights_of_its_own(tmp_path, settings):
    def build(net, x):
        return net.dense(net.dense(net.times(net.dense(x, 48), 0.5), 40, activation=1), 16)

    result = quantize(saved(tmp_path, *two_signatures(build)), **settings)
    assert stored(result) == {(48, 32): 1, (40, 48): 1, (16, 40): 1}
    assert sqnr(result) >= 28


def test_weights_that_differ_only_at_their_end_stay_apart(tmp_path):
    def build(net, x):
        weights = net.random.normal(size=(64, 32))
        weights[-1, -1] = 3 * net.index
        return net.dense_with(x, net.constant(weights))

    result = quantize(saved(tmp_path, *two_signatures(build)), mode="float")
    assert stored(result) == {(64, 32): 2}


@pytest.mark.parametrize("ids_shape", [(2, 3), (-1, 3)])
@pytest.mark.parametrize(
    ("settings", "scales"), [({}, 96), (BLOCKS, 192), ({"gather_to_lookup": False}, 1)], ids=str
)
def test_an_embedding_that_is_tied_through_gather(tmp_path, settings, scales, ids_shape):
    net = Net()
    table, ids = net.weights((96, 64), "table"), net.input(ids_shape, "ids", "int32")
    rows = net.add("GATHER", [table, ids], (*ids_shape, 64), Table("GatherOptions", {}))
    logits = net.dense_with(net.add("TANH", [rows]), table)
    samples = {"ids": net.random.integers(96, size=(32, *np.abs(ids_shape)), dtype=np.int32)}
    result = quantize(saved(tmp_path, net.graph(logits), samples), **settings)
    assert stored(result) == {(96, 64): 1}
    assert len(result.row("table").scale) == scales
    assert result.sqnr() >= (15 if settings is BLOCKS else 28)
