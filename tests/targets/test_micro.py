"""target=tflm, on the real TFLite Micro interpreter."""

from dataclasses import replace

import numpy as np
import pytest

from quantlens._util.errors import JobError
from quantlens.explain import Advisor, find_flags, warnings_of
from quantlens.graph import Table
from quantlens.targets import TARGETS, micro
from quantlens.workspace import Workspace
from quantlens.workspace.export import micro as micro_check
from quantlens.workspace.unsupported import unsupported
from support import litert, lstm, models
from support.devices import needs_micro, run_on_micro
from support.forms import FORMS
from support.models import Net
from support.operators import SHAPE, build
from support.quantizing import measured, quantize, recipe_of
from support.shared import CORPUS, needs_shared, task_data

pytestmark = needs_micro


def sqnr_on_micro(result):
    assert unsupported(result.snapshot).all == []
    expected = litert.run(result.source, result.data)[0]
    return litert.sqnr(expected, run_on_micro(result.path, result.data["x"]))


def refusals(snapshot):
    return {
        each.operator.kind: each.message for each in unsupported(snapshot).all if each.is_refused
    }


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    path, data = models.classifier(tmp_path_factory.mktemp("micro") / "model.tflite")
    return Workspace(path, {"x": data["image"]})


@pytest.mark.parametrize(
    ("settings", "least"),
    [
        ({"mode": "uint8", "input_type": "uint8", "output_type": "uint8"}, 28),
        ({"mode": "int16x8"}, 35),
        ({"mode": "int16x8", "weight_bits": 4}, 35),
        ({"mode": "int8", "weight_bits": 4}, 12),
        ({"mode": "dynamic", "weight_bits": 4, "block_size": 32}, 35),
        ({"mode": "weight_only"}, 35),
        ({"mode": "float16"}, 100),
    ],
    ids=str,
)
def test_every_mode_gives_a_model_that_micro_runs(classifier, settings, least):
    for_litert = classifier.snapshot(recipe_of(min_elements=0, **settings)).result
    assert any(micro.MICRO.refusal(each, for_litert) for each in for_litert.operators.values())
    assert sqnr_on_micro(quantize(classifier, target="tflm", min_elements=0, **settings)) > least


def test_a_mode_that_micro_lacks_is_named(classifier):
    def warnings(mode):
        return " ".join(warnings_of(classifier.snapshot(recipe_of(target="tflm", mode=mode))))

    assert "mode=int8 is used instead" in warnings("uint8")
    assert "unpacked into working memory" in warnings("dynamic")
    assert warnings("int8") == ""


def test_operators_that_micro_gets_wrong_are_planned_around(tmp_path):
    net = Net()
    x = net.times(net.input(SHAPE, "x"), 3.0)
    for kind in "SELECT", "RELU6", "EMBEDDING_LOOKUP", "SQRT", "SPACE_TO_BATCH_ND":
        (x,) = build(net, kind, x)
    workspace = measured(tmp_path, net, x)
    result = quantize(workspace, target="tflm")
    assert result.float_kinds == ["SQRT"] and {"PAD", "SELECT_V2"} <= {*result.kinds}
    assert result.operand("RELU6", 0).params == result.result("RELU6").params
    assert sqnr_on_micro(result) > 35
    assert sqnr_on_micro(quantize(workspace, target="tflm", mode="int16x8")) > 60
    assert sqnr_on_micro(quantize(workspace, target="tflm", mode="dynamic")) > 40


def test_an_old_lstm_gets_its_slots_and_a_wide_one_a_fix(tmp_path):
    net = Net()
    workspace = measured(tmp_path, net, FORMS["LSTM of 20 inputs"](net))
    assert sqnr_on_micro(quantize(workspace, target="tflm")) > 30
    wide = quantize(workspace, target="tflm", mode="int16x8")
    assert sqnr_on_micro(wide) > 60
    row = Advisor(workspace, wide.snapshot).row(wide.snapshot.graph.subgraphs[0].outputs[0])
    assert row.reason.code == "no_kernel_on_target" and row.fixes[0].label.startswith("Use int8")


def test_sizes_that_follow_from_a_free_batch_are_stored(tmp_path):
    net = Net()
    x = net.input((-1, 8), "x")
    sizes = net.add("SHAPE", [x], (2,), Table("ShapeOptions", {"outType": 2}), dtype="int32")
    first = [sizes, *map(net.indices, ([0], [1], [1]))]
    options = Table("StridedSliceOptions", {"shrinkAxisMask": 1})
    batch = net.add("STRIDED_SLICE", first, (), options, dtype="int32")
    options = Table("PackOptions", {"valuesCount": 2})
    shape = net.add("PACK", [batch, net.indices(8)], (2,), options, dtype="int32")
    ones = net.add("FILL", [shape, net.constant(1.0)], (-1, 8))
    result = quantize(measured(tmp_path, net, net.add("ADD", [x, ones])), target="tflm")
    assert "SHAPE" not in result.kinds and result.inputs[0].free_shape == (1, 8)
    assert sqnr_on_micro(result) > 35


def test_a_fused_lstm_with_a_free_batch_runs(tmp_path):
    net, subgraphs = Net(), []
    series = net.input((-1, 6, 5), "x")
    states = [lstm.zeros(net, (-1, 4), series) for _ in "hc"]
    last, *_ = lstm.loop(net, [lstm.Cell()], series, states, subgraphs, axis=1)
    workspace = measured(tmp_path, net, last, others=subgraphs)
    with pytest.raises(RuntimeError):
        run_on_micro(quantize(workspace).path, [])
    result = quantize(workspace, target="tflm", strict=True)
    assert "WHILE" not in result.kinds and sqnr_on_micro(result) > 30


def test_a_refusal_is_flagged_before_the_export_and_is_true(tmp_path):
    net = Net()
    workspace = measured(tmp_path, net, net.add("GELU", [net.input(SHAPE, "x")], name="smooth"))
    result = quantize(workspace, target="tflm", check=True)
    ((flag,),) = find_flags(result.snapshot).values()
    assert flag.code == "refused_by_target" and flag.tensor == result.snapshot.find("smooth")
    assert "GELU #0" in flag.message and "Replace it" in flag.message
    assert flag.message in warnings_of(result.snapshot)
    assert result.exported.check.status == "unchecked"
    with pytest.raises(RuntimeError):
        run_on_micro(result.path, result.data["x"])


def test_a_quantized_source_and_free_shapes_are_flagged(classifier, tmp_path):
    hybrid = quantize(classifier, mode="dynamic", to=tmp_path / "hybrid.tflite")
    snapshot = Workspace(hybrid.path).snapshot(recipe_of(target="tflm", mode="float"))
    assert "no hybrid kernels" in refusals(snapshot)["FULLY_CONNECTED"]

    net = Net()
    path = net.save(tmp_path / "free.tflite", net.add("TANH", [net.input((1, -1, 4), "x")]))
    snapshot = Workspace(path).snapshot(recipe_of(target="tflm", mode="float"))
    assert "fixed shapes" in refusals(snapshot)["TANH"]


def test_the_check_runs_on_micro_and_the_arena_is_enough(classifier):
    result = quantize(classifier, target="tflm", check=True)
    device = result.exported.device
    assert result.exported.check.sqnr["Micro"]["scores"] > 28
    assert device.tensor_bytes == 8 * 8 * 3 * (4 + 1) < device.arena_bytes
    run_on_micro(result.path, result.data["x"][:1], device.arena_bytes)
    with pytest.raises(RuntimeError):
        run_on_micro(result.path, result.data["x"][:1], device.arena_bytes - 4096)
    assert device.resolver[:3] == (
        "tflite::MicroMutableOpResolver<7> resolver;",
        "resolver.AddAveragePool2D();",
        "resolver.AddConv2D();",
    )


def test_the_arena_has_room_for_an_lstm_to_prepare_in(tmp_path):
    net = Net()
    path = net.save(tmp_path / "model.tflite", FORMS["LSTM of 20 inputs"](net))
    result = quantize(path, target="tflm", default_range=[-4, 4], check=True)
    arena, samples = result.exported.device.arena_bytes, net.samples(2)["x"]
    in_ample = run_on_micro(result.path, samples)
    np.testing.assert_array_equal(run_on_micro(result.path, samples, arena), in_ample)
    assert arena < 8192


def test_a_failure_on_micro_that_was_not_foreseen_writes_nothing(tmp_path, monkeypatch):
    monkeypatch.setitem(TARGETS, "tflm", replace(micro.MICRO, refusal=lambda *_: None))
    net = Net()
    path = net.save(tmp_path / "model.tflite", net.add("GELU", [net.input(SHAPE, "x")]))
    with pytest.raises(JobError, match=r"does not run on TFLite Micro: .*GELU"):
        quantize(path, target="tflm", mode="float", check=True)
    assert list(tmp_path.iterdir()) == [path]


def test_without_the_package_the_check_says_so(classifier, monkeypatch):
    monkeypatch.setattr(micro_check, "find_spec", lambda name: None)
    exported = quantize(classifier, target="tflm", check=True).exported
    assert exported.check.status == "passed" and "tflite-micro" in exported.check.message
    assert exported.device.facts()["Working memory"].startswith("an arena of 5,")


@needs_shared
def test_a_real_task_scores_as_in_float(tmp_path):
    task = "kws_basic_lstm"
    workspace = Workspace(
        CORPUS / "tasks" / task / "model.tflite", task_data(task, "calibration")[0]
    )
    result = quantize(workspace, target="tflm", strict=True, to=tmp_path / "out.tflite")
    data, labels = task_data(task, "evaluation")
    scores = run_on_micro(result.path, data["x"][::4]), litert.run(result.source, data)[0][::4]
    micro_top1, float_top1 = (np.mean(each[:, 0].argmax(1) == labels[::4]) for each in scores)
    assert micro_top1 > float_top1 - 0.02
