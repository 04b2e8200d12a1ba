"""A composite stays as the converter wrote it, for the delegates that look for it."""

import pytest

from quantlens.formats import read_model, write_model
from quantlens.workspace import Workspace
from support import litert
from support.quantizing import EVERY_METHOD, quantize
from support.transformers import WIDTH, TransformerNet


def untidy(net, x):
    """Several passes would rewrite it, were it not a decomposition."""
    halved = net.binary(
        "DIV", net.reshape(net.reshape(x, (4, WIDTH)), (1, 4, WIDTH)), net.constant(2)
    )
    return net.add("RELU", [net.binary("ADD", halved, halved)])


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    net = TransformerNet(decompositions=[])
    x, _ = net.layer(net.input((1, 4, WIDTH), "x"), "layer")
    y = net.dense(net.composite("vendor.untidy", untidy, x, level=3), 16)
    path = tmp_path_factory.mktemp("composites") / "model.tflite"
    write_model(net.graph(y, others=net.decompositions), path)
    return Workspace(path, net.samples(8))


def composites(path):
    """Each one's options and operands, and everything in the decompositions."""
    graph = read_model(path)
    calls = [
        (
            each.composite_name,
            bytes(each.option("compositeAttributes")),
            each.callees,
            [
                (t.dtype, t.shape, bool(t.data))
                for t in map(graph.tensors.get, each.inputs + each.outputs)
            ],
        )
        for each in graph.operators.values()
        if each.composite_name
    ]
    decompositions = litert.contents(path)["subgraphs"][1:]
    for operator in (each for subgraph in decompositions for each in subgraph["operators"]):
        operator["opcodeIndex"] = operator["opcodeIndex"][0]  # The version is the whole file's.
    return calls, decompositions


@pytest.mark.parametrize(
    ("settings", "least_sqnr"),
    [
        *(
            ({"mode": mode}, 30)
            for mode in ("float", "float16", "weight_only", "dynamic", "int16x8")
        ),
        *(({"mode": mode}, 15) for mode in ("int8", "uint8")),
        ({"mode": "dynamic", "weight_bits": 4, "block_size": 32}, 8),
        ({"mode": "int8", **EVERY_METHOD}, 15),
    ],
    ids=lambda each: each["mode"] if isinstance(each, dict) else "",
)
def test_composites_are_kept_whole(workspace, settings, least_sqnr):
    result = quantize(workspace, **settings)
    calls, decompositions = composites(result.path)
    assert len(calls) == 4
    assert (calls, decompositions) == composites(result.source)
    assert result.sqnr() >= least_sqnr


def test_a_composite_counts_as_one_skipped_tensor(workspace):
    snapshot = quantize(workspace).snapshot
    skipped = [id for id, each in snapshot.plan.tensors.items() if each.status == "skipped"]
    assert all(id.startswith("0:") for id in skipped)
    assert (
        snapshot.decision(snapshot.graph.operators["0#0"].outputs[0]).reasons[0].cause.code
        == "composite"
    )
