"""What hurts, its fixes, the search button, selecting many operators, and the costs."""

import numpy as np
import pytest
from PySide6.QtCore import Qt

from quantlens.recipe import recipe_from_toml, recipe_to_toml
from quantlens_gui.app import settle
from quantlens_gui.panels.rule_dialog import RuleDialog
from quantlens_gui.widgets.fix_button import FixButton
from support import models
from support.shared import CASES, needs_shared

SHIFT, CTRL = Qt.KeyboardModifier.ShiftModifier, Qt.KeyboardModifier.ControlModifier


def agreement(user):
    settle(user.window)
    return user.document.evaluation.outputs.verdict.agreement


def kernels(user):
    return [each.kernel for each in user.snapshot.plan.operators.values()]


@pytest.fixture
def ruined(user, tmp_path):
    """One huge channel of `hidden`, which nothing reads, takes up its whole range."""
    net, random = models.Net(), np.random.default_rng(0)
    first, second = random.normal(size=(16, 8)), random.normal(size=(6, 16))
    first[0], second[:, 0] = first[0] * 400, 0
    hidden = net.add(
        "FULLY_CONNECTED", [net.input((1, 8), "x"), net.constant(first, "w1")], name="hidden"
    )
    scores = net.add("FULLY_CONNECTED", [hidden, net.constant(second, "w2")], name="scores")
    model = net.save(tmp_path / "m.tflite", scores)
    np.savez(tmp_path / "m.npz", x=random.normal(size=(128, 8)).astype(np.float32))
    (tmp_path / "fast.toml").write_text('effort = "fast"')
    user.drop(model, tmp_path / "m.npz", tmp_path / "fast.toml")
    return user.workbench.explorer.repair


def test_what_hurts_leads_to_a_fix_that_earns_what_it_said(user, ruined):
    user.workbench.explorer.show_page(ruined)
    before = agreement(user)
    name, cause, share, _ = user.read_table(ruined.hurts.table)[0]
    assert name.startswith("hidden") and cause == "rounding" and float(share[:-1]) > 90

    user.click_row(ruined.hurts.table, "hidden")
    picture = user.inspector.tensor.histogram.picture
    assert picture.subject == user.snapshot.find("hidden")
    assert picture.kept.high > 1000
    assert picture.sensitivity.shares_between(np.array([-20.0, 20.0]))[0] > 0.99
    assert 2 < picture.sensitivity.central(0.9).span < 20

    fixes = user.inspector.findChildren(FixButton)
    best = next(each for each in fixes if each.isVisible() and each.property("look") == "primary")
    promise = best.accessibleDescription()
    user.click(best)
    assert agreement(user) > before + 10
    assert f"Agreement {before:.1f} → {agreement(user):.1f}" in promise


def test_the_search_runs_under_effort_fast_beside_edits_and_can_be_cancelled(user, ruined, qtbot):
    start = user.document.recipe
    ruined.search.run()
    ruined.search.progress.cancel.click()
    user.wait()
    assert user.document.recipe == start and "was stopped" in ruined.search.words.text()

    user.window.commands.repair.trigger()
    user.document.set("min_elements", 7)
    qtbot.waitUntil(lambda: user.snapshot.recipe.settings.min_elements == 7)
    assert ruined.search.job.is_running
    edited = user.document.recipe
    user.wait()
    assert user.document.recipe == edited
    user.click(user.button("Add the search's steps"))
    recipe = user.document.recipe
    assert agreement(user) >= 95 and recipe.settings.min_elements == 7
    assert recipe.settings.effort == "fast" and not any(each.by_search for each in recipe.rules)
    for _ in range(len(recipe.rules) + len(recipe.settings.differences(edited.settings))):
        assert user.document.recipe != edited
        user.document.undo()
    assert user.document.recipe == edited


def test_a_range_of_operators_gets_its_precision_in_one_step(user, classifier):
    user.drop(classifier[0])
    user.document.set("effort", "fast")
    user.drop(classifier[1])
    explorer, page = user.workbench.explorer, user.inspector.group
    user.click_row(user.operators.table, "FULLY_CONNECTED #3")
    user.click_row(user.operators.table, "#4", SHIFT)
    assert user.inspector.title.text() == "2 operators"
    user.pick(page.precision.mode, "float")
    assert kernels(user)[2:5] == ["int8", "float", "float"] and page.isVisible()
    user.press("Ctrl+Z")
    assert not user.document.recipe.rules

    explorer.show_page(explorer.graph)
    user.document.selection.select("0#0")
    user.wait()
    user.press("Shift+Down")
    user.press("Shift+Down")
    assert user.document.selected_operators == ["0#0", "0#1", "0#2"]
    canvas = explorer.graph.canvas
    user.click(canvas, canvas.place_of(canvas.diagram.node_of["0#1"]).toPoint(), CTRL)
    assert user.document.selected_operators == ["0#0", "0#2"]

    user.document.selection.select(user.snapshot.find("middle"))
    user.press("Ctrl+Shift+A")
    assert user.inspector.title.text() == "Everything after middle: 2 operators"
    assert {"0#4", "0#5"} <= set(user.operators.table.selected_keys)
    user.pick(page.precision.bits, "4")
    assert user.document.recipe.values_of("weight_bits") == {4, 8}


def test_many_operators_share_one_rule_from_which_some_can_be_taken(user, classifier):
    user.drop(classifier[0])
    user.document.set("mode", "float")
    user.select("middle")
    user.press("Ctrl+A")
    user.pick(user.inspector.group.precision.mode, "float16")
    (rule,) = user.document.recipe.rules
    assert recipe_from_toml(recipe_to_toml(user.document.recipe)) == user.document.recipe
    assert list(user.snapshot.selection.mode_rules) == list(user.snapshot.graph.operators)

    user.click_row(user.operators.table, "FULLY_CONNECTED #3")
    user.pick(user.inspector.operator.precision.mode, "as the model")
    assert set(user.snapshot.graph.operators) - set(user.snapshot.selection.mode_rules) == {"0#3"}
    user.click(user.workbench.rules.rows[0].edit)
    dialog = user.workbench.rules.findChild(RuleDialog)
    user.pick(dialog.editors["mode"], "dynamic")
    user.click(dialog.save)
    (edited,) = user.document.recipe.rules
    assert (len(edited.tensors), edited.settings) == (len(rule.tensors) - 1, (("mode", "dynamic"),))


@needs_shared
def test_a_block_is_selected_from_any_of_its_tensors_and_gets_one_rule(user):
    user.drop(CASES / "vit_block.tflite")
    user.document.set("mode", "dynamic")
    user.wait()
    block = user.document.view.outline.blocks["attention/1"]
    user.document.selection.select(block.output)
    user.press("Ctrl+B")
    assert user.document.selected_operators == list(block.operators)
    user.pick(user.inspector.group.precision.mode, "float16")
    assert [each.block for each in user.document.recipe.rules] == ["attention/1"]
    user.pick(user.inspector.group.precision.mode, "as the model")
    assert not user.document.recipe.rules
    user.click_row(user.operators.table, "layer_norm/1")
    assert user.inspector.title.text().startswith("layer_norm/1: ")


def test_costs_show_time_cuts_and_the_arena(user, tmp_path):
    net = models.Net()
    tail = net.add("LOG_SOFTMAX", [net.dense(net.input((1, 64), "x"), 256, "wide")], name="tail")
    model = net.save(tmp_path / "m.tflite", net.dense(tail, 4, "last"))
    np.savez(tmp_path / "m.npz", **net.samples())
    user.drop(model, tmp_path / "m.npz")
    explorer = user.workbench.explorer
    cost = explorer.cost
    explorer.show_page(cost)
    user.wait()
    shares = [row.share for row in cost.rows.rows]
    assert shares == sorted(shares, reverse=True) and sum(shares) == pytest.approx(1)
    assert "estimated" in user.read(cost.summary) and not cost.plot.isVisible()
    user.click_row(cost.table, "LOG_SOFTMAX")
    reason = cost.cut.text()
    assert "XNNPACK" in reason
    user.click(cost.on_graph)
    assert explorer.graph.reason.text() == reason

    user.document.set("target", "tflm")
    explorer.show_page(cost)
    user.wait()
    arena = user.document.costs.breakdown.arena
    assert cost.plot.isVisible() and f"{arena.bytes:,} bytes" in user.read(cost.summary)
    between_the_conversions = list(arena.live_bytes.values())[1:-1]
    assert between_the_conversions == [64 + 256, 256 + 256, 256 + 16]
