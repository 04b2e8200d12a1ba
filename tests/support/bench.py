"""Models with something wrong in them, and ways to plan and judge them."""

import numpy as np

from quantlens.explain import Advisor, flags_of
from quantlens.explain.hand_tuning import is_quantized
from quantlens.recipe import recipe_from_toml
from quantlens.workspace import Workspace
from support.models import RELU, Net
from support.quantizing import recipe_of


class Bench:
    def __init__(self, model, data=None, rules=(), **settings):
        self.workspace = Workspace(model, data)
        self.snapshot = self.workspace.snapshot(recipe_of(rules, **settings))
        self.advisor = Advisor(self.workspace, self.snapshot)
        self.dataset = self.workspace.dataset(self.snapshot.recipe.settings)

    def id(self, name):
        return self.snapshot.find(name)

    def row(self, name):
        return self.advisor.row(self.id(name))

    def plan(self, recipe):
        return self.workspace.snapshot(recipe)

    def export(self, recipe, path):
        return self.workspace.export(self.plan(recipe), path, check=False).path


def assert_fixes_keep_their_word(bench):
    """Plans each fix of the report from its text alone. Returns how many there were."""
    before, plans = bench.snapshot, {}

    def planned(fix):
        if fix["recipe"] not in plans:
            after = plans[fix["recipe"]] = bench.plan(recipe_from_toml(fix["recipe"]))
            skipped = [id for id in before.plan.tensors if not is_quantized(before, id)]
            assert fix["quantizes"] == sum(is_quantized(after, id) for id in skipped), fix["label"]
        return plans[fix["recipe"]]

    for row in bench.advisor.report()["tensors"]:
        for fix in row["fixes"]:
            assert is_quantized(planned(fix), row["id"]), (row["name"], fix["label"])
        for fix in (fix for flag in row["flags"] for fix in flag["fixes"]):
            assert not flags_of(planned(fix), row["id"]), (row["name"], fix["label"])
    return len(plans)


def spiky(path):
    """One value of the input, in 4,096, is 200 times too large."""
    net = Net()
    path = net.save(
        path, net.dense(net.reshape(net.input((1, 8, 8), "x"), (1, 64), "flat"), 8, "out")
    )
    data = net.samples(64)
    data["x"][63, 0, 0] = 600
    return path, data


def boxes_and_scores(path):
    net = Net()
    x = net.input((1, 16), "x")
    boxes = net.dense_with(x, net.weights((4, 16), "boxes/w", 50), name="boxes")
    scores = net.add("LOGISTIC", [net.dense(x, 4, "logits")], name="scores")
    return net.save(path, net.concat([boxes, scores], "out")), net.samples()


def dead_layer(path):
    net = Net()
    weights, bias = net.weights((8, 16), "dead/w"), net.constant(np.full(8, -50), "dead/b")
    dead = net.dense_with(net.input((1, 16), "x"), weights, bias, "dead", RELU)
    return net.save(path, net.dense(dead, 4, "out")), net.samples()


def shared_small_weights(path):
    net = Net()
    weights = net.weights((8, 8), "w")
    first = net.dense_with(net.input((1, 8), "x"), weights, name="first")
    return net.save(path, net.dense_with(first, weights, name="second"))


def named(path, names):
    """A chain of layers whose results have these names."""
    net = Net()
    last = net.input((1, 8), "x")
    for name in names:
        last = net.dense(last, 8, name)
    return net.save(path, last), net.samples(8)
