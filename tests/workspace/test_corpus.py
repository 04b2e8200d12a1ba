"""Real models: accuracy on labelled tasks, coverage, and LiteRT's own test files."""

import zipfile

import numpy as np
import pytest
from pytest import approx

from quantlens.formats import read_model
from quantlens.passes import PASSES
from quantlens.plan.summary import is_layer
from quantlens.reasons.operators import CUSTOM
from quantlens.reasons.precision import FEEDS_STEEP
from quantlens.reasons.speed import SMALL_ISLAND
from quantlens.workspace import Workspace
from support import litert
from support.quantizing import quantize
from support.shared import CORPUS, needs_shared, task_data

pytestmark = needs_shared

MODELS, UPSTREAM = CORPUS / "models", CORPUS / "upstream"
NO_PASSES = {each.setting: False for each in PASSES}
NOT_FLOAT = ("mnist_lstm_int8", "ssd_mobilenet_v1_uint8_postprocess")


@pytest.fixture
def convert(tmp_path):
    return lambda *source, **settings: quantize(*source, to=tmp_path / "quantized", **settings)


def noise(path, count):
    graph, random = read_model(path), np.random.default_rng(0)
    inputs = [graph.tensors[id] for id in graph.subgraphs[0].inputs]
    return {
        each.name: random.uniform(0, 1 if each.is_float else 100, (count, *each.shape)).astype(
            each.dtype
        )
        for each in inputs
    }


@pytest.mark.parametrize(
    ("task", "settings", "least_db", "most_points"),
    [
        ("cifar10_resnet8", {}, 22, 2),
        ("vww_mobilenet", {}, 28, 2),
        ("mnist_lstm", {}, 38, 0.5),
        ("kws_basic_lstm", {"fuse_lstm": True}, 11, 1.5),
        ("kws_basic_lstm", {"fuse_lstm": False}, 11, 1.5),
    ],
)
def test_int8_accuracy(task, settings, least_db, most_points, convert):
    calibration, (data, labels) = task_data(task, "calibration")[0], task_data(task, "evaluation")
    result = convert(CORPUS / "tasks" / task / "model.tflite", calibration, **settings)
    expected, actual = (litert.run(path, data)[0] for path in (result.source, result.path))
    right = [np.mean(each.argmax(-1).ravel() == labels) for each in (expected, actual)]
    assert not result.float_kinds
    assert litert.sqnr(expected, actual) >= least_db
    assert 100 * (right[0] - right[1]) <= most_points


@pytest.mark.parametrize("name", ["tasks/mnist_conv_fc/model.tflite", "models/dtln_1.tflite"])
def test_sizes_with_float_activations(name, convert):
    path = CORPUS / name
    data = task_data("mnist_conv_fc", "calibration")[0] if "mnist" in name else noise(path, 8)
    for mode, share in ("dynamic", 0.3), ("weight_only", 0.3), ("float16", 0.55):
        result = convert(path, mode=mode)
        assert result.exported.bytes < share * path.stat().st_size, mode
        assert result.sqnr(data) >= 20, mode


@pytest.mark.parametrize("name", sorted(path.stem for path in MODELS.glob("*.tflite")))
def test_a_model_is_written_back_as_it_was_and_comes_out_integer(name, convert):
    path = MODELS / f"{name}.tflite"
    data = noise(path, 1)
    workspace = Workspace(path, data)
    same = convert(workspace, mode="float", **NO_PASSES)
    assert litert.contents(same.path) == litert.contents(path)

    result = convert(workspace, fuse_lstm=True)
    summary = result.snapshot.summary
    # The filters before a logarithm stay float by design.
    decisions = result.snapshot.plan.operators.items()
    filters = sum(
        is_layer(result.snapshot.graph.operators[id], result.snapshot.graph)
        for id, decision in decisions
        if any(reason.cause is FEEDS_STEEP for reason in decision.reasons)
    )
    assert bool(filters) == ("basic_pitch" in name)
    least = (1 if "recommendation" in name else 0.9) * (summary.layers - filters)
    assert summary.integer_layers >= least
    assert all(np.isfinite(output).all() for output in litert.run(result.path, data))
    assert (summary.quantized == 0) == (name in NOT_FLOAT)
    assert zipfile.is_zipfile(result.path) == zipfile.is_zipfile(path)
    assert result.graph.attachments == workspace.source.attachments


def test_a_circle_model_in_uint8(convert):
    path = MODELS / "test_onnx.circle"
    result = convert(path, noise(path, 1), mode="uint8", check=True)
    assert result.path.read_bytes()[4:8] == b"CIR0"
    assert result.all_layers_integer and result.exported.check.status == "passed"


def test_files_with_stored_ranges_need_no_data(convert):
    ranged = [
        path
        for path in sorted(UPSTREAM.glob("*.bin"))
        if "_quantized" not in path.name
        and path.stem not in ("custom_op", "weight_shared_between_convs")  # Their outputs lack one.
        and any(tensor.stored_range for tensor in read_model(path).tensors.values())
    ]
    assert len(ranged) == 25
    for path in ranged:
        decisions = convert(path).snapshot.plan.operators.values()
        causes = {each.reasons[0].cause for each in decisions if each.kernel == "float"}
        assert causes <= {CUSTOM, SMALL_ISLAND}, path.name


def test_parameters_from_stored_ranges(convert):
    softmax = convert(UPSTREAM / "single_softmax_min_minus_5_max_plus_5.bin")
    low, high = softmax.snapshot.source.tensors[
        softmax.snapshot.source.subgraphs[0].inputs[0]
    ].stored_range
    assert softmax.operand("SOFTMAX", 0).params.scale == approx((high - low) / 255)
    output = softmax.result("SOFTMAX").params
    assert (output.scale, output.zero_point) == ([1 / 256], [-128])
    pool = convert(UPSTREAM / "single_avg_pool_min_minus_5_max_plus_5.bin")
    assert pool.operand("AVERAGE_POOL_2D", 0).params == pool.result("AVERAGE_POOL_2D").params
    split = convert(UPSTREAM / "split.bin")
    parts = {split.graph.tensors[id].params for id in split.operators("SPLIT")[0].outputs}
    assert parts == {split.operand("SPLIT", 1).params}
    conv = convert(UPSTREAM / "single_conv_weights_min_0_max_plus_10.bin")
    x, weights, bias = (conv.operand("CONV_2D", slot).params.scale for slot in range(3))
    assert bias == approx(x * weights)


# The kernel negates the hidden value's zero point before a projection, so ours is 0, which also
# moves the projection's bias. With none it must be the output's. Only layer norm reads the gates'.
PROJECTED, PLAIN = {"inner 4", 17}, {f"inner {index}" for index in range(5)}


@pytest.mark.parametrize(
    ("name", "kind", "departures"),
    [
        ("lstm_calibrated", "LSTM", PROJECTED),
        ("lstm_calibrated2", "LSTM", PLAIN),
        ("unidirectional_sequence_lstm_calibrated", "UNIDIRECTIONAL_SEQUENCE_LSTM", PROJECTED),
        ("svdf_calibrated", "SVDF", set()),
    ],
)
def test_recurrent_parameters_agree_with_litert(name, kind, departures, convert):
    def encodings(graph):
        (operator,) = (each for each in graph.operators.values() if each.kind == kind)
        places = {**dict(enumerate(operator.inputs)), "output": operator.outputs[0]}
        places |= {f"inner {index}": id for index, id in enumerate(operator.intermediates)}
        return {place: graph.tensors[id].encoding for place, id in places.items() if id}

    ours = encodings(convert(UPSTREAM / f"{name}.bin").graph)
    theirs = encodings(read_model(UPSTREAM / f"{name.replace('calibrated', 'quantized')}.bin"))
    differing = {
        place
        for place, (dtype, params) in theirs.items()
        if params is None
        or dtype != ours[place].dtype
        or params.scale != approx(ours[place].params.scale, rel=1e-4)
        or params.zero_point != ours[place].params.zero_point
    }
    assert differing == departures
