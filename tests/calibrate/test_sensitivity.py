"""Sensitivities predict the loss that the runtime then shows, and blame the right tensor."""

import numpy as np
import pytest

from quantlens._util.progress import Progress
from quantlens.calibrate.sensitivity.gather import weighted_picks
from quantlens.calibrate.sensitivity.weights import sensitivity_of_weights
from quantlens.explain import what_hurt
from quantlens.metrics import Runner
from quantlens.metrics.attribution import predicted_losses
from quantlens.workspace import Workspace
from support.models import RELU, Net
from support.quantizing import measured, recipe_of


def test_the_predicted_loss_is_near_the_measured_one(tmp_path):
    net = Net()
    hidden = net.dense(net.dense(net.input((1, 48), "x"), 48, activation=RELU), 48)
    workspace = measured(tmp_path, net, net.dense(net.add("TANH", [hidden]), 12))
    snapshot, bound = workspace.snapshot(recipe_of()), workspace.bound(recipe_of().settings)
    known = bound.measurements.measure_sensitivities(snapshot.graph, bound.settings, Progress())
    losses = predicted_losses(
        snapshot.graph, known, snapshot.plan.as_written, snapshot.plan.as_read
    )
    with Runner(Progress()) as runner:
        found = bound.judge_on(bound.dataset, False).compare(runner, snapshot.result)
    assert sum(each.loss for each in losses) == pytest.approx(found.losses.mean(), rel=0.3)


def test_the_loss_of_a_rounded_embedding_table_is_predicted(tmp_path):
    net = Net()
    ids, table = net.input((8,), "ids", "int32"), net.weights((64, 32), "table")
    rows = net.add("EMBEDDING_LOOKUP", [ids, table], (8, 32))
    model = net.save(tmp_path / "m.tflite", net.add("TANH", [rows]))
    workspace = Workspace(model, {"ids": net.random.integers(64, size=(32, 8), dtype=np.int32)})
    snapshot = workspace.snapshot(recipe_of(mode="dynamic", weight_bits=4))
    bound, plan = workspace.bound(snapshot.recipe.settings), snapshot.plan
    known = bound.measurements.measure_sensitivities(plan.graph, bound.settings, Progress())
    (loss,) = predicted_losses(plan.graph, known, plan.as_written, plan.as_read)
    with Runner(Progress()) as runner:
        found = bound.judge_on(bound.dataset, False).compare(runner, snapshot.result)
    assert loss.tensor == table and loss.loss == pytest.approx(found.losses.mean(), rel=0.3)


def test_the_tensor_with_the_bad_range_is_blamed_and_not_its_reader(tmp_path):
    net = Net()
    hidden = net.dense(net.input((1, 32), "x"), 32, "hidden")
    workspace = measured(tmp_path, net, net.dense(net.dense(hidden, 32, "reader"), 8))
    for range, cause in ([-300, 300], "rounding"), ([-0.2, 0.2], "clipping"):
        snapshot = workspace.snapshot(recipe_of([{"tensor": "hidden", "range": range}]))
        first = what_hurt(workspace, snapshot, Progress())[0]
        assert (first.name, first.cause) == ("hidden", cause) and first.share > 0.9


def test_a_shared_range_is_blamed_on_the_tensor_that_set_it(tmp_path):
    net = Net()
    x = net.input((1, 16), "x")
    joined = net.concat([net.dense(x, 16, "quiet"), net.times(net.dense(x, 16), 12.0, "loud")])
    reads_the_quiet = net.constant(net.random.normal(size=(8, 32)) * np.repeat([1, 0], 16))
    workspace = measured(tmp_path, net, net.dense_with(joined, reads_the_quiet))
    ranking = what_hurt(workspace, workspace.snapshot(recipe_of()), Progress())
    assert (ranking[0].name, ranking[0].cause) == ("loud", "shared range")


def test_the_weights_that_matter_are_those_of_the_strong_inputs(tmp_path):
    net = Net()
    strong_half = np.repeat([1, 0.001], 8)
    x = net.add("MUL", [net.input((1, 16), "x"), net.constant(strong_half)])
    weights = net.constant(net.random.uniform(-1, 1, size=(32, 16)) / np.sqrt(strong_half))
    workspace = measured(tmp_path, net, net.dense_with(net.add("TANH", [x]), weights))
    snapshot, bound = workspace.snapshot(recipe_of()), workspace.bound(recipe_of().settings)
    known = bound.measurements.measure_sensitivities(snapshot.graph, bound.settings, Progress())
    found = sensitivity_of_weights(snapshot.graph, weights, known)
    assert found.values.max() > 30 and found.central(0.9) == pytest.approx((-0.9, 0.9), abs=0.1)


def test_weighted_picks_keep_the_sum_and_find_the_rare_positions():
    weights = np.full(10_000, 1e-4)
    weights[[17, 4000]] = 50
    picked, factors = weighted_picks(weights, 200)
    assert {17, 4000} <= set(picked)
    assert weights[picked] @ factors == pytest.approx(weights.sum(), rel=0.02)
