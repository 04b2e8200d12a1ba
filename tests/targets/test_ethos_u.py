"""target=ethos_u: the forecast against what Vela makes of the export."""

import pytest

from quantlens.explain import Advisor, export_warnings, find_flags, warnings_of
from quantlens.recipe import Recipe
from quantlens.report.command import command_line
from quantlens.workspace import Workspace
from quantlens.workspace.unsupported import unsupported
from support import models
from support.devices import left_on_cpu, needs_vela
from support.forms import FORMS
from support.models import Net
from support.operators import SHAPE, build
from support.quantizing import measured, quantize, recipe_of
from support.shared import CORPUS, needs_shared

pytestmark = needs_vela


def forecast(result):
    return sorted(each.operator.kind for each in unsupported(result.snapshot).all)


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    return Workspace(*models.classifier(tmp_path_factory.mktemp("npu") / "model.tflite"))


@pytest.mark.parametrize(("mode", "edge"), [("int8", "int8"), ("int16x8", "int16")])
def test_a_classifier_goes_to_the_npu_whole(classifier, mode, edge):
    result = quantize(classifier, target="ethos_u", mode=mode, weight_bits=4)
    assert [each.dtype for each in (*result.inputs, *result.outputs)] == [edge, edge]
    assert forecast(result) == left_on_cpu(result.path) == []
    assert result.exported.device.resolver[1:] == ("resolver.AddEthosU();",)


def test_a_float_edge_can_be_asked_for_and_is_flagged_with_a_fix(classifier):
    result = quantize(classifier, target="ethos_u", input_type="float32")
    assert forecast(result) == left_on_cpu(result.path) == ["QUANTIZE"]
    assert "Left to the CPU: 1 × QUANTIZE" in export_warnings(result.exported)[0]
    ((flag,),) = find_flags(result.snapshot).values()
    (fix,) = Advisor(classifier, result.snapshot).flag_fixes(flag)
    assert unsupported(classifier.snapshot(fix.planned)).all == []

    words = command_line(classifier.path, None, result.snapshot.recipe, result.path, False).split()
    assert (
        Recipe().with_assignments(each for each in words if "=" in each) == result.snapshot.recipe
    )


def test_the_forecast_holds_on_both_sides_of_the_limits(tmp_path):
    net = Net()
    names = [name for name in FORMS if not any(word in name for word in ("LSTM", "5000"))]
    outputs = [FORMS[name](net) for name in names]
    path = net.save(tmp_path / "model.tflite", *outputs)
    result = quantize(path, target="ethos_u", default_range=[-4, 4])
    assert forecast(result) == left_on_cpu(result.path)
    assert 20 < len(forecast(result)) < len(names) - 20


def test_what_only_the_npu_has_is_integer_and_what_would_stop_vela_is_int8(tmp_path):
    net = Net()
    x = net.input(SHAPE, "x")
    for kind in "HARD_SWISH", "PRELU", "EXP", "TILE", "ARG_MAX":
        (x,) = build(net, kind, x)
    workspace = measured(tmp_path, net, x)
    result = quantize(workspace, target="ethos_u", mode="int16x8")
    assert result.float_kinds == [] and result.result("EXP").dtype == "int16"
    assert forecast(result) == left_on_cpu(result.path) == ["ARG_MAX"]

    in_float = workspace.snapshot(recipe_of(target="ethos_u", mode="float"))
    assert "Vela will not take HARD_SWISH #0" in warnings_of(in_float)[0]


@needs_shared
def test_an_lstm_s_state_is_set_on_the_cpu_unless_it_stays_unrolled():
    workspace = Workspace(CORPUS / "tasks" / "kws_basic_lstm" / "model.tflite")
    snapshot = workspace.snapshot(recipe_of(target="ethos_u", default_range=[-4, 4]))
    first, _ = unsupported(snapshot).all
    (flag,) = Advisor(workspace, snapshot).row(first.tensor).flags
    assert [fix.label for fix in flag.fixes] == ["Turn fuse_lstm off for the whole model"]
