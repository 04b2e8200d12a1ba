"""What `benchmarks.runtimes` found on older releases, as facts about the plan and the file."""

from dataclasses import replace

import numpy as np
import pytest

from quantlens._util.errors import InputError, JobError
from quantlens.formats import write_model
from quantlens.graph import ComputedConstant, Table
from quantlens.ops.releases import first_release
from quantlens.recipe import Recipe
from quantlens.workspace import Workspace
from support.layers import LAYERS, matmul
from support.models import Net
from support.operators import SHAPE, build
from support.quantizing import quantize

OLD = (2, 14, 0)


def workspace_of(folder, make):
    """`make` is an operator's kind or a builder. The model states a min_runtime_version."""
    net = Net()
    outputs = build(net, make, net.input(SHAPE, "x")) if isinstance(make, str) else [make(net)]
    stated = ComputedConstant.holding(np.frombuffer(b"1.5.0".ljust(16, b"\0"), np.uint8))
    graph = replace(net.graph(*outputs), metadata=(("min_runtime_version", stated),))
    write_model(graph, folder / "model.tflite")
    return Workspace(folder / "model.tflite", net.samples(8))


def by_versions(result):
    return max(first_release(op.kind, op.version) for op in result.graph.operators.values())


def stated(result):
    text = dict(result.graph.metadata)["min_runtime_version"].read().tobytes().rstrip(b"\0")
    return tuple(map(int, text.split(b".")))


def weights_of(result, kind):
    return result.graph.stored_form(result.operand(kind, 1).id)


@pytest.mark.parametrize(
    ("kind", "settings", "fallback"),
    [
        ("CONV_2D", {"mode": "dynamic", "weight_bits": 4}, "hybrid"),
        ("CONV_2D", {"mode": "int16x8", "weight_bits": 4}, "int16"),
        ("CONV_2D", {"mode": "weight_only", "weight_bits": 4}, "float"),
        ("FULLY_CONNECTED", {"mode": "int16x8"}, "int16"),
        ("FULLY_CONNECTED", {"mode": "dynamic"}, "hybrid"),
        ("FULLY_CONNECTED", {"mode": "dynamic", "weight_bits": 4, "block_size": 32}, "hybrid"),
        ("FILL", {"mode": "uint8"}, "float"),
        *((kind, {"mode": "int16x8"}, "float") for kind in ("GELU", "SUM", "TILE", "RSQRT")),
    ],
)
def test_what_2_14_gets_wrong_is_refused_there_or_left_out(tmp_path, kind, settings, fallback):
    workspace = workspace_of(tmp_path, kind)
    free = quantize(workspace, min_elements=0, **settings)
    assert stated(free) >= by_versions(free) > OLD
    assert free.sqnr() >= 14

    limited = quantize(workspace, min_elements=0, min_runtime="2.14", **settings)
    assert max(by_versions(limited), stated(limited)) <= OLD
    assert limited.sqnr() >= 28
    plan = limited.snapshot.plan
    (decision,) = (plan.operators[id] for id, op in plan.graph.operators.items() if op.kind == kind)
    assert decision.kernel == fallback
    reasons = [*decision.reasons, *(r for each in plan.reads.values() for r in each.reasons)]
    assert any("min_runtime is 2.14" in each.message(str) for each in reasons)


def test_the_metadata_counts_a_form_that_came_without_a_version(tmp_path):
    result = quantize(workspace_of(tmp_path, "TRANSPOSE_CONV"), mode="dynamic")
    assert by_versions(result) < OLD < stated(result)


@pytest.mark.parametrize(
    ("spread", "oldest", "scales", "is_hybrid"),
    [(1, "auto", 1, True), (100, "auto", 8, False), (100, "2.20", 8, True)],
)
def test_a_hybrid_matmul_has_channel_scales_only_on_request(
    tmp_path, spread, oldest, scales, is_hybrid
):
    make = matmul(
        (1, 5, 64), (64, 8), (1, 5, 8), values=lambda each: each * np.geomspace(1, spread, 8)
    )
    result = quantize(
        workspace_of(tmp_path, make), mode="dynamic", min_elements=0, min_runtime=oldest
    )
    assert weights_of(result, "BATCH_MATMUL").params.scale.size == scales
    assert result.operand("BATCH_MATMUL", 1).is_quantized == is_hybrid
    assert (stated(result) <= OLD) == (oldest == "auto")
    assert result.sqnr() >= 30


def test_a_free_batch_counts_as_a_batch_axis_of_a_hybrid_matmul(tmp_path):
    def make(net):
        operands = [net.input((-1, 3, 5, 64), "x"), net.weights((64, 32))]
        return net.add("BATCH_MATMUL", operands, (-1, 3, 5, 32), Table("BatchMatMulOptions", {}))

    result = quantize(workspace_of(tmp_path, make), mode="dynamic")
    assert result.kinds == ["DEQUANTIZE", "BATCH_MATMUL"]


def test_versions_follow_options_that_the_source_did_not_declare(tmp_path):
    result = quantize(workspace_of(tmp_path, "FULLY_CONNECTED"))
    assert result.operators("FULLY_CONNECTED")[0].version == 5  # For keepNumDims.
    result = quantize(workspace_of(tmp_path, LAYERS["dense, flattening"]))
    assert result.operators("FULLY_CONNECTED")[0].version == 6  # For the absent bias.


def test_a_source_that_is_too_new_is_refused_by_operator(tmp_path):
    workspace = workspace_of(tmp_path, lambda net: net.add("CAST", [net.input(SHAPE)], version=7))
    with pytest.raises(JobError, match=r"too new for min_runtime=2\.16: CAST.* needs 2\.17"):
        quantize(workspace, min_runtime="2.16")
    assert quantize(workspace, min_runtime="2.17").kinds == ["CAST"]


@pytest.mark.parametrize("value", [2.14, "2.14", "2.14.0", "2.20"])
def test_releases(value):
    assert Recipe().with_settings({"min_runtime": value}).settings.min_runtime == str(value)


@pytest.mark.parametrize(
    ("value", "message"),
    [(2.20, "in quotes"), *((each, r"from 2\.14") for each in ("2.13", "2.4.1", "3.0", "new"))],
)
def test_other_releases_are_refused(value, message):
    with pytest.raises(InputError, match=message):
        Recipe().with_settings({"min_runtime": value})


@pytest.mark.parametrize("name", ["equal scales", "equal scales, grouped", "one live channel"])
def test_a_hybrid_convolution_never_has_scales_that_are_all_equal(tmp_path, name):
    result = quantize(workspace_of(tmp_path, LAYERS[name]), mode="dynamic", min_elements=0)
    assert np.unique(result.operand("CONV_2D", 1).params.scale).size == 2
    assert result.sqnr() >= 30


def test_int8_widens_through_float_where_one_quantize_cannot(tmp_path):
    workspace = workspace_of(
        tmp_path, lambda net: net.dense(net.dense(net.input((2, 32), "x"), 32), 32, "second")
    )
    rules = [{"tensor": "second", "mode": "int16x8"}]
    free = quantize(workspace, rules=rules)
    assert free.kinds.count("DEQUANTIZE") == 1
    assert stated(free) > OLD
    limited = quantize(workspace, rules=rules, min_runtime="2.14")
    assert limited.kinds.count("DEQUANTIZE") == 2
    assert stated(limited) <= OLD
    assert limited.sqnr() >= 30
