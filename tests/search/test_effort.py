"""effort=best."""

import numpy as np
import pytest

from quantlens._util.errors import Cancelled
from quantlens._util.progress import Progress
from quantlens.graph import Params, Table
from quantlens.search import searched_snapshot
from quantlens.search.task.gain import gain_between
from quantlens.workspace import Workspace
from support.models import Net, classifier
from support.quantizing import quantize, recipe_of


def test_best_gains_and_keeps_the_types(mobile_net, tmp_path):
    workspace, unseen = mobile_net
    fast = quantize(workspace, unseen, to=tmp_path / "fast.tflite", weight_bits=4)
    best = quantize(workspace, unseen, to=tmp_path / "best.tflite", weight_bits=4, effort="best")

    assert best.sqnr() > fast.sqnr() + 6
    assert best.snapshot.choice.settings["compensate_rounding"]
    assert best.snapshot.recipe == recipe_of(weight_bits=4, effort="best")
    for name in "expand/w", "depth/w", "mix/w", "mix", "logits/w":
        assert best.row(name).type == fast.row(name).type


def test_a_method_that_hurts_is_left_off(tmp_path):
    """Rare large values are all that this model reads, so clipping them is ruinous."""
    net = Net()
    x = net.input((1, 4096), "x")
    spikes = net.add("RELU", [net.add("SUB", [x, net.constant(3.5)])])
    path = net.save(tmp_path / "model.tflite", net.add("MUL", [spikes, net.constant(2.0)]))
    workspace, recipe = Workspace(path, net.samples(24)), recipe_of(effort="best")
    assert "range_method" not in searched_snapshot(workspace, recipe).choice.settings


def test_the_quick_plan_does_not_wait_and_the_slow_one_can_be_cancelled(tmp_path):
    workspace = Workspace(*classifier(tmp_path / "model.tflite"))
    recipe, stages = recipe_of(compensate_rounding=True), []

    def cancel_fitting(stage, done, total):
        stages.append(stage)
        if stage == "Fitting":
            progress.cancel()

    progress = Progress(cancel_fitting)
    quick = workspace.snapshot(recipe, progress, refine=False)
    assert "Fitting" not in stages
    with pytest.raises(Cancelled):
        workspace.snapshot(recipe, progress)
    assert not workspace.snapshot(recipe, refine=False).is_refined

    refined = workspace.snapshot(recipe)
    assert refined.is_refined
    assert (
        workspace.snapshot(recipe, refine=False).plan.reads
        == refined.plan.reads
        != quick.plan.reads
    )


def test_fitting_gives_the_same_bytes_each_time(tmp_path):
    path, data = classifier(tmp_path / "model.tflite")
    settings = {"weight_bits": 4, "refit_weights": True, "compensate_rounding": True}
    first, second = (quantize(path, data, **settings).path.read_bytes() for _ in range(2))
    assert first == second


def test_with_too_few_samples_to_hold_any_out_no_weights_are_fitted(tmp_path):
    path, data = classifier(tmp_path / "model.tflite")
    result = quantize(path, {"image": data["image"][:3]}, effort="best", weight_bits=4)
    steps = [step.name for step in result.snapshot.choice.steps]
    assert "ranges" in steps and "fitting" not in steps


def test_a_model_that_xnnpack_refuses_is_judged_on_the_builtin_kernels(tmp_path):
    net = Net()
    weights = net.constant(np.eye(4), dtype="int8", params=Params.of(1, 0))
    x, y = (net.tensor((1, 4), dtype="int8", params=Params.of(s, 0)) for s in (1, 1e-3))
    net.operator("QUANTIZE", [net.input((1, 4), "x")], [x])
    net.operator("FULLY_CONNECTED", [x, weights, None], [y], Table("FullyConnectedOptions", {}))
    path = net.save(tmp_path / "model.tflite", net.dense(net.add("DEQUANTIZE", [y]), 16))
    workspace = Workspace(path, net.samples(24))
    # A stream has no fitting, which is quick.
    result = quantize(workspace, effort="best", data_stream=True, check=True)
    assert list(result.exported.check.sqnr) == ["builtin"]
    assert len(result.snapshot.choice.steps) > 1


def test_a_gain_from_one_sample_is_doubted():
    before = np.ones(50)
    assert gain_between(before, before / 2) == pytest.approx((np.log(2), 0))
    gain, uncertainty = gain_between(np.array([51, *before[1:]]), before)
    assert gain == pytest.approx(np.log(2)) and uncertainty > 0.46
