"""The frontier, the rules and the split, each alone."""

from itertools import pairwise, product

import numpy as np
import pytest

from quantlens._util.errors import InputError
from quantlens._util.progress import Progress
from quantlens.recipe import Recipe, Settings
from quantlens.search import Budget, parse_size
from quantlens.search.budget.frontier import CONVERSION_BYTES, Option, frontier
from quantlens.search.budget.goal import MeetBudget
from quantlens.search.budget.recipes import Recipes
from quantlens.search.budget.stages import Level
from quantlens.workspace import Workspace
from quantlens_resources import EXAMPLE_DATA, EXAMPLE_MODEL
from support.models import Net
from support.quantizing import measured, opened, recipe_of

NARROW, PLAIN, WIDE = Level("int8", "int8", 4), Level("int8", "int8"), Level("int16x8", "int16x8")


@pytest.mark.parametrize("seed", range(5))
def test_no_choice_beats_the_frontier(seed):
    random = np.random.default_rng(seed)
    options = [
        [
            Option(level, random.integers(2000), random.random() ** 4)
            for level in (NARROW, PLAIN, WIDE)
        ]
        for _ in range(5)
    ]

    def totals(choice):
        changes = sum(a.level.tail_mode != b.level.mode for a, b in pairwise(choice))
        price = sum(each.price for each in choice) + CONVERSION_BYTES * changes
        return price, sum(each.noise for each in choice)

    found = list(map(totals, frontier(options)))
    assert found == sorted(found)
    for price, noise in map(totals, product(*options)):
        assert any(own <= price and error <= 1.04 * noise for own, error in found)


def chain(folder, names):
    net = Net()
    x = net.input((1, 16), "x")
    for name in names:
        x = net.dense(x, 16, name)
    return Recipes(measured(folder, net, x), Recipe(), Progress())


def types(recipes, recipe):
    plan = recipes.planned(recipe).plan
    layers = [stage.layers[0] for stage in recipes.stages]
    return [[plan.as_read(use).dtype for use in layer.uses()][:2] for layer in layers]


@pytest.mark.parametrize(
    "names",
    [
        ["a/up", "a/down", "b/up", "b/down"],
        ["same"] * 4,
        ["*", "[a]", "a", "a?/*"],
        ["a", "a/", "a/b", "ab"],
    ],
)
def test_rules_give_each_layer_its_level_whatever_the_names(tmp_path, names):
    recipes = chain(tmp_path, names)
    expected = {NARROW: ["int8", "int4"], PLAIN: ["int8", "int8"], WIDE: ["int16", "int8"]}
    for levels in product(expected, repeat=4):
        recipe = recipes.of(dict(zip(recipes.stages, levels, strict=True)))
        assert types(recipes, recipe) == [expected[level] for level in levels]


def test_layers_of_one_name_share_a_rule(tmp_path):
    recipes = chain(
        tmp_path, [f"block{n}/{part}" for n in range(4) for part in ("in", "up", "down")]
    )
    recipe = recipes.of(dict(zip(recipes.stages, [PLAIN, NARROW, PLAIN] * 4, strict=True)))
    assert [rule.to_mapping() for rule in recipe.rules] == [{"tensor": "*/up", "weight_bits": 4}]


def test_layers_that_share_weights_are_one_stage(tmp_path):
    net = Net()
    weights = net.weights((8, 8))
    twice = net.dense_with(net.dense_with(net.input((1, 8), "x"), weights), weights)
    recipes = Recipes(measured(tmp_path, net, net.dense(twice, 8)), Recipe(), Progress())
    assert [len(stage.layers) for stage in recipes.stages] == [2, 1]


@pytest.mark.parametrize("level", [NARROW, WIDE, Level("float", "float")])
def test_rules_do_not_undo_a_fused_lstm(level):
    recipes = Recipes(Workspace(EXAMPLE_MODEL, EXAMPLE_DATA), recipe_of(), Progress())
    assert len(recipes.plain.graph.operators) < len(recipes.plain.source.operators) / 2
    recipe = recipes.of(dict.fromkeys(recipes.stages, level))
    assert recipes.planned(recipe).graph.operators.keys() == recipes.plain.graph.operators.keys()


@pytest.mark.parametrize("stream", [False, True])
def test_judged_samples_are_not_fitted_and_keep_their_labels(tmp_path, stream):
    net = Net()
    numbers = np.arange(40)
    data = {"x": np.repeat(numbers[:, None], 4, 1).astype(np.float32), "y": numbers}
    workspace = opened(tmp_path, net, net.dense(net.input((1, 4), "x"), 40), data=data)
    settings = Settings(data_stream=stream, hold_out=0)
    goal = MeetBudget(workspace, Recipe(settings), Budget(max_drop=1), Progress())
    fitting, judge = goal.fold()
    fitted = [int(sample.labels[0]) for sample in fitting.bound(settings).measurements.samples]
    judged = [int(sample.inputs[0][0, 0]) for sample in judge.samples]
    assert judged == [sample.labels[0] for sample in judge.samples]
    assert sorted(fitted + judged) == list(numbers)
    assert (fitted + judged == list(numbers)) == stream


@pytest.mark.parametrize(("text", "size"), [("60000", 60000), ("1.5 MB", 1500000), ("2kib", 2048)])
def test_sizes_are_read(text, size):
    assert parse_size(text) == size


@pytest.mark.parametrize(
    ("kind", "limit"), [("max_size", 0), ("min_sqnr", np.nan), ("max_drop", -1)]
)
def test_senseless_budgets_are_refused(kind, limit):
    with pytest.raises(InputError):
        Budget(**{kind: limit})
