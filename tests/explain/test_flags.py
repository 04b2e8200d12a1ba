import numpy as np
import pytest

from quantlens.explain import find_flags, warnings_of
from support import litert
from support.bench import (
    Bench,
    assert_fixes_keep_their_word,
    boxes_and_scores,
    dead_layer,
    spiky,
)
from support.models import Net, classifier
from support.shared import CORPUS, needs_shared, task_data


def flagged(bench):
    flags = find_flags(bench.snapshot)
    return {bench.snapshot.name_of(id): [flag.code for flag in flags[id]] for id in flags}


def test_an_outlier_is_flagged_once_a_scale_and_clipping_it_pays(tmp_path):
    model, data = spiky(tmp_path / "m.tflite")
    bench = Bench(model, data)
    assert flagged(bench) == {"x": ["outlier_range"], "out": ["outlier_range"]}
    fixes = [bench.row(name).fixes[0] for name in ("x", "out")]
    assert all(fix.label.startswith("Clip it to") for fix in fixes)
    clipped = bench.snapshot.recipe.with_rules(fix.planned.rules[0] for fix in fixes)
    ordinary = {"x": data["x"][:32]}
    before, after = (
        litert.worst_sqnr(model, bench.export(recipe, tmp_path / "q.tflite"), ordinary)
        for recipe in (bench.snapshot.recipe, clipped)
    )
    assert after > before + 10


def test_each_fix_for_one_scale_brings_the_scores_back(tmp_path):
    model, data = boxes_and_scores(tmp_path / "m.tflite")
    bench = Bench(model, data, output_type="int8")
    (flag,) = bench.row("out").flags
    assert flag.code == "forced_to_one_scale"
    assert any("one scale" in warning for warning in warnings_of(bench.snapshot))
    assert flag.fixes[0].label == "Keep the output out in float32"

    def error_of_scores(recipe):
        (actual,) = litert.run(bench.export(recipe, tmp_path / "q.tflite"), data)
        return np.abs(actual - litert.run(model, data)[0])[..., 4:].max()

    assert error_of_scores(bench.snapshot.recipe) > 0.5
    for fix in flag.fixes:
        assert error_of_scores(fix.planned) < 0.05, fix.label


def test_a_dead_tensor_is_flagged(tmp_path):
    bench = Bench(*dead_layer(tmp_path / "m.tflite"))
    assert flagged(bench) == {"dead": ["dead_tensor"]}
    assert assert_fixes_keep_their_word(bench) == 2


def test_a_range_far_too_wide_leaves_few_levels(tmp_path):
    bench = Bench(*classifier(tmp_path / "m.tflite"), [{"tensor": "middle", "range": [0, 500]}])
    assert flagged(bench) == {"middle": ["few_levels"]}
    assert bench.row("middle").fixes[0].planned.rules == ()


def test_one_scale_for_uneven_channels_leaves_few_levels(tmp_path):
    net = Net()
    values = net.random.normal(size=(32, 32))
    values[0] *= 100
    model = net.save(
        tmp_path / "m.tflite", net.dense_with(net.input((1, 32)), net.constant(values, "w"))
    )
    bench = Bench(model, mode="dynamic", per_channel=False)
    assert flagged(bench) == {"w": ["few_levels"]}
    assert bench.row("w").fixes[0].label == "Turn per_channel on for FULLY_CONNECTED #0"
    assert flagged(Bench(model, mode="dynamic")) == {}


def test_a_healthy_model_has_no_flag(tmp_path):
    assert flagged(Bench(*classifier(tmp_path / "m.tflite"))) == {}


@needs_shared
@pytest.mark.parametrize("task", ["cifar10_resnet8", "kws_dscnn", "mnist_conv_fc", "mnist_lstm"])
def test_trained_models_have_no_flag(task):
    data, _ = task_data(task, "calibration")
    assert flagged(Bench(CORPUS / "tasks" / task / "model.tflite", data)) == {}
