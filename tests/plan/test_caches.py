"""A KV cache has one scale in every signature, in and out."""

import numpy as np
import pytest

from quantlens.blocks import find_caches
from quantlens.formats import write_model
from quantlens.graph import Graph
from quantlens.workspace import Workspace
from support import litert
from support.quantizing import quantize
from support.transformers import HEADS, WIDTH, TransformerNet, decoder

INT8_EDGES = {"input_type": "int8", "output_type": "int8"}


def exported(folder, graph, samples, **options):
    write_model(graph, folder / "model.tflite")
    return quantize(Workspace(folder / "model.tflite", samples), **options)


def encodings(result, name):
    """Of the four inputs and outputs that have this name in a signature."""
    graph = result.graph
    ends = [id for key in ("prefill", "decode") for id in graph.names[f"{key}/{name}"]]
    assert len(ends) == 4
    return {graph.tensors[id].encoding for id in ends}


@pytest.mark.parametrize(
    "options",
    [
        INT8_EDGES,
        {"input_type": "uint8", "output_type": "uint8"},
        {"mode": "int16x8", "input_type": "int16", "output_type": "int16"},
        {**INT8_EDGES, "rules": [{"block": "prefill/attention", "mode": "dynamic"}]},
        {**INT8_EDGES, "rules": [{"block": "decode/attention", "mode": "int16x8"}]},
        {**INT8_EDGES, "rules": [{"tensor": "decode/attention/new_k", "range": (-9, 9)}]},
        {**INT8_EDGES, "range_method": "percentile"},
        {"rules": [{"tensor": "decode/attention/new_?", "edge_type": "int8"}]},
    ],
    ids=str,
)
def test_integer_ends_have_one_scale(tmp_path, options):
    result = exported(tmp_path, *decoder(composites=True), **options)
    (keys,), (values,) = (encodings(result, f"kv_cache_{each}_0") for each in "kv")
    assert keys.params and values.params and keys != values


def test_a_signature_without_data_takes_the_others_scale(tmp_path):
    graph, samples = decoder()
    prefill = {name: values for name, values in samples.items() if name.startswith("prefill")}
    (keys,) = encodings(exported(tmp_path, graph, prefill, **INT8_EDGES), "kv_cache_k_0")
    assert keys.dtype == "int8"


def test_decode_does_not_round_again_what_prefill_wrote_to_a_float_cache(tmp_path):
    graph, samples = decoder()
    path = exported(tmp_path, graph, samples).path

    def call(key, **cache):
        inputs = {name.partition("/")[2]: each[0] for name, each in samples.items() if key in name}
        (outputs,) = litert.call(path, [(key, inputs | cache)])
        return {name: values for name, values in outputs.items() if name != "logits"}

    written = call("prefill")
    for name, values in call("decode", **written).items():
        np.testing.assert_array_equal(values[:, :-1], written[name][:, :-1])


def test_caches_with_only_numbers_for_names_are_paired_by_their_order():
    graph, _ = decoder()
    numbered = tuple(
        each._replace(
            inputs={f"args_{at + each.subgraph}": at for at in each.inputs.values()},
            outputs={f"output_{at}": at for at in each.outputs.values()},
        )
        for each in graph.signatures
    )
    assert find_caches(Graph(graph.subgraphs, numbered)) == find_caches(graph)
    assert sorted(map(len, find_caches(graph).values())) == [4] * 8


def test_a_cache_that_grows_is_one_but_another_concatenation_is_not():
    net = TransformerNet()
    x, past = net.input((1, 1, WIDTH)), net.input((1, 1, HEADS, 8))
    new = net.reshape(net.dense(x, 8 * HEADS), (1, 1, HEADS, 8))
    present, joined = net.concat([past, new]), net.concat([x, x])
    y = net.attend(net.concat([new, new]), present, present, net.constant(0.0))
    assert find_caches(net.graph(y, present, joined)).keys() == {past, present}
