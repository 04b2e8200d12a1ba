"""A plan that is revised for a range edit equals one that is made afresh."""

import os
from dataclasses import replace

import numpy as np
import pytest
from test_random_graphs import KINDS, random_graph, random_recipe

from quantlens._util.errors import InputError
from quantlens._util.progress import Progress
from quantlens.calibrate import Collector
from quantlens.calibrate.run import measurable
from quantlens.calibrate.stats.file import Calibration
from quantlens.explain import diff_plans, warnings_of
from quantlens.formats import read_model
from quantlens.methods import METHODS
from quantlens.passes import PASSES, PassRunner
from quantlens.plan import Planner, touched
from quantlens.recipe import Rule
from quantlens.workspace.measurements import Measurements
from quantlens.workspace.pipeline import Pipeline
from support import lstm, transformers
from support.models import Net, peephole_lstm
from support.quantizing import quantize, recipe_of
from support.shared import CASES, needs_shared

GRAPHS = int(os.environ.get("QUANTLENS_RANDOM_GRAPHS", 30))
EDITS = 8
TWO_READERS_OF_ONE_COPY = 209
RULE_SETTINGS = [
    *({"mode": mode} for mode in ("float", "int8", "int16x8", "uint8", "float16")),
    *({"mode": mode, "min_elements": 0} for mode in ("dynamic", "weight_only")),
    {"weight_bits": 4},
    {"per_channel": False},
    {"correct_bias": False},
    {"range_method": "percentile", "percentile": 90},
]


def made_up_stats(graph, random):
    """Dead, tiny, positive and huge tensors side by side, and a few that no sample reached."""
    collector = Collector()
    for id in sorted(measurable(graph)):
        values = random.normal(size=(16, (*graph.tensors[id].shape[-1:], 1)[0] or 1))
        values = np.abs(values) if random.random() < 0.3 else values
        if random.random() < 0.97:
            gain = random.choice([0, 1e-5, 1, 1, 1, 1, 3, 1e3])
            collector.add(id, (values * gain).astype(np.float32))
    return collector.finish()


def planning(graph, recipe, random):
    passes = PassRunner(graph, PASSES)
    stats = made_up_stats(Pipeline(passes, Measurements(graph, None)).passed(recipe).graph, random)
    pipeline = Pipeline(passes, Measurements(graph, None, Calibration(stats, 1)))
    return lambda recipe: pipeline.snapshot(recipe, Progress(), "never", refining=False)


def edited(snapshot, random):
    rules = list(snapshot.recipe.rules)
    if rules and random.random() < 0.25:
        del rules[random.integers(len(rules))]
        return snapshot.recipe.with_rules(rules)
    floats = [id for id, tensor in snapshot.graph.tensors.items() if tensor.is_float]
    if random.random() < 0.5:
        settings = RULE_SETTINGS[random.integers(len(RULE_SETTINGS))]
        return snapshot.recipe.with_rule(
            Rule.parse({"tensor": str(random.choice(floats)), **settings})
        )
    bound = 10.0 ** random.integers(-6, 4)
    range = [(-bound, bound), (0, bound), ("auto", bound)][random.integers(3)]
    rule = Rule.parse({"tensor": str(random.choice(floats)), "range": range})
    return snapshot.recipe.with_rule(rule)


def afresh(snapshot):
    return replace(
        snapshot, plan=Planner(METHODS).plan(snapshot.graph, snapshot.selection, snapshot.stats)
    )


def revisions_checked(graph, recipe, random):
    """Edits again and again, and returns how many of the plans were revisions."""
    plan = planning(graph, recipe, random)
    first = before = plan(recipe)
    fresh_first, revisions = afresh(first), 0
    assert first.summary == fresh_first.summary
    for _ in range(EDITS):
        try:
            after = plan(edited(before, random))
        except InputError:  # One bound has crossed the other.
            continue
        fresh = afresh(after)
        for part in "operators", "reads", "written", "dropped", "tensors":
            assert getattr(after.plan, part) == getattr(fresh.plan, part), part
        assert (after.summary, warnings_of(after)) == (fresh.summary, warnings_of(fresh))
        assert diff_plans(first, after).to_json() == diff_plans(fresh_first, fresh).to_json()
        before, revisions = after, revisions + (after.plan.origin is not None)
    assert first.plan.tensors == fresh_first.plan.tensors, "Revising changed the earlier plan."
    return revisions


def test_random_graphs_under_random_recipes():
    revisions = 0
    for seed in *range(GRAPHS), TWO_READERS_OF_ONE_COPY:
        net = Net(seed=seed)
        kinds = net.random.choice(KINDS, 4).tolist()
        graph = net.graph(*random_graph(net, kinds, net.random.choice([1, 1, 2], 4)))
        settings, rules = random_recipe(net.random, kinds)
        revisions += revisions_checked(graph, recipe_of(rules, **settings), net.random)
    assert revisions > GRAPHS * EDITS / 2


@pytest.mark.parametrize("fuse_lstm", [True, False])
@pytest.mark.parametrize("mode", ["int8", "int16x8", "dynamic"])
def test_layers_that_share_weights_and_states(mode, fuse_lstm):
    net = Net()
    hidden, *_ = lstm.unroll(net, lstm.Cell(), [net.input((1, 5)) for _ in range(3)])
    recipe = recipe_of(mode=mode, fuse_lstm=fuse_lstm, min_elements=0)
    assert revisions_checked(net.graph(hidden[-1]), recipe, net.random)


def test_layers_that_share_a_corrected_bias():
    net = Net()
    weights, bias, x = net.weights((8, 8)), net.weights((8,)), net.input((1, 8))
    for _ in range(4):  # Their inputs have one fixed scale, but for the first and each third.
        x = net.dense_with(net.dense_with(net.add("TANH", [x]), weights, bias), weights, bias)
    for mode in "int8", "int8", "int8", "dynamic":
        assert revisions_checked(net.graph(x), recipe_of(mode=mode, min_elements=0), net.random)


@pytest.mark.parametrize("settings", [{}, {"weight_bits": 4}, {"input_type": "int8"}], ids=str)
def test_signatures_that_share_weights_and_a_cache(settings):
    graph, _ = transformers.decoder()
    assert revisions_checked(
        graph, recipe_of(**settings), np.random.default_rng(len(str(settings)))
    )


def test_an_integer_lstm_with_every_option(tmp_path):
    peephole_lstm(tmp_path / "model.tflite")
    graph = read_model(tmp_path / "model.tflite")
    assert revisions_checked(graph, recipe_of(), np.random.default_rng(0))


@needs_shared
@pytest.mark.parametrize("path", sorted(CASES.glob("*.tflite")), ids=lambda path: path.stem)
def test_hard_cases(path):
    graph, random = read_model(path), np.random.default_rng(0)
    assert revisions_checked(graph, recipe_of(output_type="int8"), random)


def test_a_model_that_is_partly_quantized(tmp_path):
    net = Net()
    x = net.dense(net.add("TANH", [net.dense(net.input((1, 8)), 8)]), 8)
    source = net.save(tmp_path / "model.tflite", net.dense(net.add("RELU", [x]), 8))
    partly = quantize(source, net.samples(), [{"op": "FULLY_CONNECTED", "mode": "float"}]).graph
    for final in False, True:
        assert revisions_checked(partly, recipe_of(remove_final_dequantize=final), net.random)


def test_an_edit_touches_as_little_of_a_long_model_as_of_a_short_one():
    def reach(layers):
        net = Net()
        x = net.input((1, 8))
        for layer in range(layers):
            x = net.dense(x, 8, f"layer_{layer}")
        plan = planning(net.graph(x), recipe_of(default_range=(-1, 1)), np.random.default_rng(0))
        before = plan(recipe_of(default_range=(-1, 1)))
        after = plan(before.recipe.with_rule(Rule.parse({"tensor": "layer_2", "range": (-7, 7)})))
        return touched(before.plan, after.plan).operators

    assert {"0#2", "0#3"} <= reach(60) <= {f"0#{index}" for index in range(8)}
