"""The default search: it does as little as keeps the task."""

import numpy as np
import pytest

from quantlens._util.errors import JobError
from quantlens.recipe import recipe_from_toml
from quantlens.workspace import Judging, Workspace
from support.models import RELU, Net
from support.quantizing import quantize

AUTO = {"effort": "auto", "hold_out": 0.25, "check": True}


def saved(folder, net, output, data=None):
    return Workspace(net.save(folder / "model.tflite", output), data or net.samples(64))


@pytest.fixture
def easy(tmp_path):
    net = Net()
    return saved(tmp_path, net, net.dense(net.dense(net.input((1, 64), "x"), 64, "a", RELU), 8))


@pytest.fixture
def uneven(tmp_path):
    """Channels a hundred times apart, with only a RELU between the layers."""
    net, gains = Net(), np.geomspace(1, 100, 32)
    first, second = (net.random.normal(size=(n, 32)) / 6 for n in (32, 8))
    x = net.input((1, 32), "x")
    hidden = net.dense_with(x, net.constant(first * gains[:, None]), None, "hidden", RELU)
    return saved(tmp_path, net, net.dense_with(hidden, net.constant(second / gains), None, "out"))


@pytest.fixture
def offset(tmp_path):
    """A small signal rides on a large one that is then taken away, which no range can mend."""
    net = Net()
    signal = net.dense(net.dense(net.input((1, 96), "x"), 96, "a", RELU), 96, "b")
    carrier = net.times(net.input((1, 96), "carrier"), 100.0)
    mixed = net.add("ADD", [signal, carrier], name="mixed")
    return saved(tmp_path, net, net.dense(net.add("SUB", [mixed, carrier]), 96, "out"))


def steps(result):
    return {step.name: step.is_kept for step in result.snapshot.choice.steps}


def test_a_model_that_the_plain_plan_serves_gets_the_plain_plan(easy, tmp_path):
    result = quantize(easy, **AUTO)
    plain = quantize(easy, to=tmp_path / "plain.tflite", **AUTO | {"effort": "fast"})
    assert list(steps(result)) == ["the plain plan"]
    assert result.path.read_bytes() == plain.path.read_bytes()


def test_rescaling_mends_uneven_channels_with_nothing_widened(uneven):
    assert quantize(uneven, **AUTO | {"effort": "fast"}).exported.check.verdict.agreement < 85
    result = quantize(uneven, **AUTO)
    assert result.exported.check.verdict.agreement > 95 and result.sqnr() > 25
    assert steps(result)["rescaling"] and "widening" not in steps(result)
    assert result.all_layers_integer


def test_widening_is_the_last_step_and_reaches_only_what_needs_it(offset):
    result = quantize(offset, **AUTO)
    assert list(steps(result))[-1] == "widening" and result.sqnr() > 25
    assert (result.row("mixed").type, result.row("a").type) == ("float32", "int8")
    assert "widened_for_task" in result.codes("mixed")


def test_the_result_is_a_recipe_that_gives_the_same_bytes(offset, tmp_path):
    result = quantize(offset, **AUTO)
    recipe = recipe_from_toml(result.snapshot.choice.to_json(result.snapshot.recipe)["recipe"])
    assert recipe.settings.effort == "fast" and recipe.rules
    fresh = Workspace(offset.path, offset.data.columns)
    replayed = fresh.export(fresh.snapshot(recipe), tmp_path / "replayed.tflite", check=False)
    again = quantize(offset.path, offset.data.columns, to=tmp_path / "again.tflite", **AUTO)
    assert result.path.read_bytes() == replayed.path.read_bytes() == again.path.read_bytes()


def test_test_data_has_no_say_in_the_export(offset, tmp_path):
    files = []
    for factor in 1, 50:
        unseen = {name: values[:9] * factor for name, values in offset.data.columns.items()}
        workspace = Workspace(offset.path, offset.data.columns, judging=Judging(unseen))
        result = quantize(workspace, to=tmp_path / f"{factor}.tflite", **AUTO)
        assert result.exported.check.verdict.held_out == 9
        files.append(result.path.read_bytes())
    assert files[0] == files[1]


@pytest.mark.parametrize("settings", [{"strict": True}, {"target": "tflm"}])
def test_strict_and_devices_widen_to_16_bits(offset, settings):
    result = quantize(offset, **AUTO | settings | {"check": False})
    assert result.row("mixed").type == "int16" and not result.float_kinds
    assert result.sqnr() > 20


@pytest.mark.parametrize("settings", [{"min_agreement": 0}, {"mode": "uint8"}, {"weight_bits": 4}])
def test_asked_types_stay_and_a_ruined_model_is_called_so(offset, settings):
    result = quantize(offset, **AUTO | settings)
    assert result.row("mixed").type in ("int8", "uint8")
    assert "does not keep" in result.exported.check.warnings[0]


def test_a_rule_of_the_user_wins(offset):
    result = quantize(offset, rules=[{"tensor": "mixed", "mode": "int8"}], **AUTO)
    assert result.row("mixed").type == "int8"


def test_a_goal_that_cannot_be_met_leaves_the_target_alone(easy, tmp_path):
    target = tmp_path / "earlier.tflite"
    target.write_bytes(b"earlier")
    with pytest.raises(JobError, match=r"min_agreement=99.99 cannot be met.*nearest result"):
        quantize(
            easy, to=target, **AUTO | {"min_agreement": 99.99, "mode": "uint8", "check": False}
        )
    assert target.read_bytes() == b"earlier"


def test_a_higher_goal_goes_further(easy):
    assert quantize(easy, **AUTO, min_agreement=99.9).exported.check.verdict.agreement >= 99.9


@pytest.mark.parametrize(("after_passes", "is_fused"), [(False, False), (True, True)])
def test_a_rule_that_comes_after_the_passes_does_not_hold_them_off(
    tmp_path, after_passes, is_fused
):
    net = Net()
    output = net.add("RELU", [net.dense(net.input((1, 64), "x"), 64, "layer")], name="out")
    rule = {"tensor": "layer", "mode": "int16x8", "after_passes": after_passes}
    assert ("RELU" not in quantize(saved(tmp_path, net, output), rules=[rule]).kinds) == is_fused
