"""Tuning small models whose weak spot is known, and running what it gives on LiteRT."""

from functools import partial

import numpy as np
import pytest

from quantlens._util.errors import Cancelled, InputError
from quantlens._util.progress import Progress
from quantlens.graph import Table
from quantlens.recipe import recipe_from_toml
from quantlens.search import Budget, tune
from quantlens.workspace import Workspace
from support.litert import run, worst_sqnr
from support.models import RELU, Net
from support.quantizing import recipe_of


class Job:
    """Three dense layers, of which `bulk` is the largest and adds little to the output."""

    def __init__(self, folder, samples=64, offset=0.0):
        net = Net()
        x = net.input((1, 64), "x")
        main = net.dense(x, 64, "main", RELU)
        if offset:  # One scale must then span the offset and the signal that rides on it.
            main = net.add("ADD", [main, net.constant(offset)], name="raised")
            main = net.add("SUB", [main, net.constant(offset)], name="lowered")
        wide = net.dense(x, 256, "spread", RELU)
        bulk = net.dense_with(wide, net.weights((64, 256), "bulk/w", 0.002), name="bulk")
        logits = net.dense(net.add("ADD", [main, bulk], name="sum"), 8, "logits")
        self.folder, self.model = folder, net.save(folder / "model.tflite", logits)
        self.data, self.fresh = net.samples(samples), net.samples(128)
        self.data["y"] = run(self.model, self.data)[0].reshape(samples, -1).argmax(axis=1)
        self.workspace, self.untouched = (Workspace(self.model, self.data) for _ in range(2))

    def tune(self, kind, limit, rules=(), **settings):
        return tune(self.workspace, recipe_of(rules, **settings), Budget(**{kind: limit}))

    def export(self, recipe):
        """As a user would: in a workspace that no tuning has touched."""
        self.snapshot = self.untouched.snapshot(recipe)
        return self.untouched.export(self.snapshot, self.folder / "out.tflite", check=False)

    def fresh_sqnr(self, recipe):
        return worst_sqnr(self.model, self.export(recipe).path, self.fresh)

    def type_of(self, name):
        return self.snapshot.decision(self.snapshot.find(name)).encoding.dtype


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    return Job(tmp_path_factory.mktemp("tune"))


@pytest.fixture(scope="module")
def sized(job):
    small, large = (job.export(recipe_of(weight_bits=bits)).bytes for bits in (4, 8))
    return job.tune("max_size", small + (large - small) // 5)


def test_a_size_is_met_by_narrowing_the_layers_that_matter_least(job, sized):
    narrow = job.fresh_sqnr(recipe_of(weight_bits=4))
    written = recipe_from_toml(sized.to_toml())
    assert sized.met
    assert job.export(written).bytes == sized.best.bytes <= sized.budget.values["max_size"]
    assert job.fresh_sqnr(written) > narrow + 10
    assert [job.type_of(f"{name}/w") for name in ("bulk", "main", "logits")] == [
        "int4",
        "int8",
        "int8",
    ]
    assert sized.best.other_layers == 0


def test_layers_are_ranked_by_what_they_lose(sized):
    at_4_bits = {each.name: each.sqnr_4 for each in sized.ranking}
    assert max(at_4_bits["main"], at_4_bits["logits"]) + 15 < at_4_bits["spread"]


def test_each_point_has_the_size_of_its_file(job, sized):
    assert len(sized.points) > 3
    for point in sized.points[::2]:
        assert job.export(point.recipe).bytes == point.bytes


def test_the_same_job_gives_the_same_points(job, sized):
    assert tune(Workspace(job.model, job.data), sized.start, sized.budget).points == sized.points


def test_an_error_is_met_on_new_samples_in_less_than_int8(job):
    tuning = job.tune("min_sqnr", 24)
    assert tuning.held_out
    assert job.fresh_sqnr(tuning.best.recipe) >= 24 > job.fresh_sqnr(recipe_of(weight_bits=4))
    assert tuning.best.bytes < 0.8 * job.export(recipe_of()).bytes


def test_a_drop_is_met(job):
    tuning = job.tune("max_drop", 0)
    chosen = run(job.export(tuning.best.recipe).path, job.data)[0].reshape(64, -1).argmax(axis=1)
    assert tuning.met
    assert tuning.best.top1.other == 1
    assert (chosen == job.data["y"]).all()


def test_operators_between_layers_go_to_16_bits_before_anything_goes_to_float(tmp_path):
    job = Job(tmp_path, offset=200.0)
    # Without strict, the planner itself would keep so large an offset in float.
    assert job.fresh_sqnr(recipe_of(strict=True)) < 15
    tuning = job.tune("min_sqnr", 25, strict=True)
    assert job.fresh_sqnr(tuning.best.recipe) >= 25
    assert job.type_of("raised") == "int16"
    assert job.snapshot.summary.float_operators == 0


def test_operators_between_layers_go_to_float_before_layers_do(tmp_path):
    job = Job(tmp_path, offset=30000.0)
    tuning = job.tune("min_sqnr", 25)
    assert job.fresh_sqnr(tuning.best.recipe) >= 25
    assert job.type_of("raised") == "float32"
    assert tuning.best.other_layers == 0


def test_only_the_layers_that_must_go_to_float_do(job):
    tuning = job.tune("min_sqnr", 55)
    # On its own data: at such a level, one new value past a measured range outweighs rounding.
    assert worst_sqnr(job.model, job.export(tuning.best.recipe).path, job.data) >= 55
    assert [job.type_of(f"{name}/w") for name in ("bulk", "main")] == ["int8", "float32"]


def test_a_table_becomes_hybrid_only_if_the_size_needs_it(tmp_path):
    net = Net()
    ids, table = net.input((1, 4), "ids", "int32"), net.weights((2000, 32), "table")
    words = net.add("GATHER", [table, ids], (1, 4, 32), Table("GatherOptions", {}), "words")
    model = net.save(tmp_path / "model.tflite", net.dense(words, 32, "out"))
    workspace = Workspace(model, {"ids": net.random.integers(0, 2000, (32, 1, 4), np.int32)})
    roomy, tight = (tune(workspace, recipe_of(), Budget(max_size=size)) for size in (7e4, 6e4))
    assert (roomy.met, roomy.best.other_layers) == (True, 0)
    assert (tight.met, tight.best.other_layers) == (True, 1)


def test_a_budget_that_cannot_be_met_gives_the_nearest(job):
    tuning = job.tune("max_size", 100)
    assert not tuning.met
    assert tuning.best.bytes <= job.export(recipe_of(weight_bits=4)).bytes
    assert "cannot be met" in tuning.to_toml()


def test_strict_rules_out_float(job):
    tuning = job.tune("min_sqnr", 80, strict=True)
    assert not tuning.met
    assert tuning.best.other_layers == 0


def test_the_start_keeps_its_rules_and_settings(job):
    tuning = job.tune("min_sqnr", 10, [{"tensor": "bulk", "mode": "float"}], input_type="int8")
    job.export(tuning.best.recipe)
    assert [job.type_of(name) for name in ("x", "bulk/w", "spread/w")] == [
        "int8",
        "float32",
        "int4",
    ]


def test_a_rule_for_every_operator_does_not_blur_the_ranking(job, sized):
    tuning = job.tune(
        "max_size", sized.budget.values["max_size"], [{"tensor": "*", "mode": "int8"}]
    )
    assert [each.sqnr_8 for each in tuning.ranking] == [each.sqnr_8 for each in sized.ranking]
    assert tuning.best.layers.keys() == {"4-bit", "8-bit"}


def test_a_start_in_dynamic_mode_stays_there(job):
    tuning = job.tune("min_sqnr", 24, mode="dynamic")
    assert job.fresh_sqnr(tuning.best.recipe) >= 24
    assert [job.type_of(name) for name in ("sum", "bulk/w")] == ["float32", "int4"]


def test_effort_best_leaves_its_methods_in_the_recipe(tmp_path):
    net = Net()
    model = net.save(tmp_path / "model.tflite", net.dense(net.input((1, 32), "x"), 256))
    # Inputs that move together let one weight make up for another's rounding.
    x = net.random.normal(size=(96, 1, 4)) @ net.random.normal(size=(4, 32))
    workspace, budget = Workspace(model, {"x": x.astype(np.float32)}), Budget(max_size=14000)
    fast, best = (tune(workspace, recipe_of(effort=each), budget).best for each in ("fast", "best"))
    assert best.recipe.settings.effort == "fast"
    assert best.sqnr > fast.sqnr + 3


def test_too_few_samples_to_hold_out_are_admitted(tmp_path):
    tuning = Job(tmp_path, samples=4).tune("min_sqnr", 20)
    assert not tuning.held_out
    assert any("held out" in warning for warning in tuning.warnings)


def test_what_the_budget_needs_is_asked_for(job):
    with pytest.raises(InputError, match="--data"):
        tune(Workspace(job.model), recipe_of(), Budget(min_sqnr=20))
    with pytest.raises(InputError, match="class for each sample"):
        tune(Workspace(job.model, job.fresh), recipe_of(), Budget(max_drop=1))


def test_it_can_be_cancelled_at_a_point(job):
    progress, seen = Progress(), []

    def stop(progress, point):
        seen.append(point)
        progress.cancel()

    with pytest.raises(Cancelled):
        tune(job.workspace, recipe_of(), Budget(min_sqnr=24), progress, partial(stop, progress))
    assert len(seen) == 1
