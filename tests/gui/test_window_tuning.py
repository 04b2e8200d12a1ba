"""Tuning by hand: ranges, modes, rules, baselines, errors and the graph."""

import numpy as np
import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest

from quantlens_gui.panels.rule_dialog import RuleDialog
from quantlens_gui.state.badge import badge_of
from support import litert, models
from support.shared import CASES, needs_shared


def scale_in(path, name):
    tensors = litert.unpack(path).subgraphs[0].tensors
    return next(each for each in tensors if each.name == name.encode()).quantization.scale[0]


def test_a_drag_is_live_then_one_rule_and_reaches_the_file(user, classifier, tmp_path):
    model, data = classifier
    user.drop(model, data)
    user.select("conv")
    editor, changes = user.inspector.tensor.range, user.workbench.changes.table
    assert editor.clipped.text() == "0"
    untuned = user.output_error()

    user.hold(1, 2.0)
    assert float(editor.scale.text()) == pytest.approx(2 / 255, rel=0.02)
    assert int(editor.clipped.text()) > 0 and "Tied to pool" in user.read(user.inspector)
    assert [row[0] for row in user.read_table(changes)][:1] == ["conv"]
    assert {line.name for line in changes.rows.rows if line.knock_on} >= {"pool", "middle/b"}
    assert "out of date" in user.read(user.window.header) and not user.document.history.can_undo

    user.release()
    (rule,) = user.document.recipe.rules
    assert rule.range == (None, pytest.approx(2, abs=0.03))
    assert len(user.document.history.steps) == 2 and user.output_error() != untuned
    assert "out of date" not in user.read(user.window.header)

    user.hold(1, 1.0)
    user.press("Esc")
    user.release()
    assert user.snapshot.recipe.rules == (rule,) and len(user.document.history.steps) == 2

    exported = tmp_path / "tuned.tflite"
    user.export(exported)
    assert scale_in(exported, "flat") == pytest.approx(rule.range.high / 255)
    held_out = user.document.workspace.bound(user.snapshot.recipe.settings).split.held_out
    unseen = {name: values[list(held_out.indices)] for name, values in np.load(data).items()}
    measured = litert.worst_sqnr(model, exported, unseen, ["xnnpack"])
    assert user.output_error() == pytest.approx(measured, abs=0.5)


def test_bounds_are_typed_nudged_or_taken_from_a_percentile(user, classifier):
    user.drop(*classifier)
    user.select("middle")
    editor = user.inspector.tensor.range
    user.type(editor.bounds[1], "-3")
    assert "a max above the min" in user.read(editor) and not user.document.recipe.rules
    user.type(editor.bounds[1], "25.5")
    assert editor.scale.text() == "0.1000"
    user.press("Down")
    assert user.document.recipe.rules[0].range.high == pytest.approx(25.245, abs=0.01)
    user.press("Ctrl+Z")
    assert user.document.recipe.rules[0].range.high == 25.5
    user.pick(editor.percentile, "99")
    assert int(editor.clipped.text()) == pytest.approx(0.01 * 24 * 32, abs=2)
    user.click(editor.reset)
    assert user.document.recipe.rules == ()

    user.select("scores")
    assert not editor.bounds[1].isEnabled() and not user.inspector.tensor.histogram.picture.movable
    assert "always writes scale" in editor.bounds[1].toolTip()


def test_an_edit_does_not_take_back_one_that_is_still_being_planned(user, classifier):
    user.drop(*classifier)
    user.select("middle")
    user.workbench.settings.rows["per_channel"].editor.click()
    user.inspector.tensor.range.bounds[1].edited.emit(3.0)
    user.wait()
    assert not user.snapshot.recipe.settings.per_channel and user.snapshot.recipe.rules


def test_the_diff_does_not_wait_for_a_slow_method(user, classifier, qtbot):
    user.drop(*classifier)
    with qtbot.waitSignal(user.document.changed):
        user.workbench.settings.rows["compensate_rounding"].editor.click()
    assert badge_of(user.document, user.snapshot.find("middle/w")).note == "fitting"
    user.wait()
    assert user.banner("error") is None
    assert badge_of(user.document, user.snapshot.find("middle/w")).note == ""
    assert "middle/w" in [row[0] for row in user.read_table(user.workbench.changes.table)]


def test_the_plots_zoom_and_switch(user, classifier):
    user.drop(classifier[0])
    user.pick(user.window.header.mode, "dynamic")
    user.select("middle/w")
    page = user.inspector.tensor
    plain = page.histogram.box.viewRange()
    user.press("Ctrl+L")
    user.press("Ctrl+=")
    (low, high), (_, top) = page.histogram.box.viewRange()
    assert high - low == pytest.approx((plain[0][1] - plain[0][0]) / 1.25) and top < 5 < plain[1][1]
    user.click(page.by_channel)
    assert page.channels.isVisible() and page.channels.box.viewRange()[0] == [-1, 32]


def test_modes_for_a_selection_and_rules_that_can_be_switched_edited_and_removed(user, classifier):
    user.drop(*classifier)
    commands, rules = user.window.commands, user.workbench.rules

    def kernels():
        return [each.kernel for each in user.snapshot.plan.operators.values()]

    def choose(menu, words):
        next(action for action in menu.actions() if action.text() == words).trigger()
        user.wait()

    user.select("middle")
    choose(commands.mode_after, "float")
    assert kernels() == ["int8"] * 4 + ["float"] * 2
    user.press("Ctrl+Z")
    user.click_row(user.operators.table, "CONV_2D")
    user.click_row(user.operators.table, "FULLY_CONNECTED #3", Qt.KeyboardModifier.ControlModifier)
    choose(commands.mode_here, "float")
    assert [kernels()[at] for at in (0, 3, 4)] == ["float", "float", "int8"]

    user.click(rules.rows[0].enabled)
    assert kernels()[0] == "int8" and [row.isVisible() for row in rules.rows] == [True, True, False]
    user.click(rules.rows[1].edit)
    dialog = rules.findChild(RuleDialog)
    user.type(dialog.editors["range"], "5, 1")
    assert "low below high" in user.read(dialog)
    user.pick(dialog.editors["mode"], "dynamic")
    user.type(dialog.editors["range"], "0, 5")
    assert kernels()[3] == "hybrid"
    user.click(rules.rows[1].remove)
    assert kernels() == ["int8"] * 6


def test_the_diff_takes_other_baselines_and_sorts_filters_and_selects(user, classifier, tmp_path):
    user.drop(classifier[0])
    panel, settings = user.workbench.changes, user.workbench.settings.rows

    def names():
        return [row[0] for row in user.read_table(panel.table)]

    user.pick(user.window.header.mode, "weight_only")
    user.export(tmp_path / "first.tflite")
    user.click(panel.pin)
    user.type(settings["min_elements"].editor, "200")
    user.type(settings["min_elements"].editor, "100")
    assert names() == ["conv/w", "logits/w"]
    assert settings["min_elements"].dot.isVisible() and not settings["per_channel"].dot.isVisible()
    user.pick(panel.against, "Previous step")
    assert names() == ["logits/w"]

    user.will_choose(tmp_path / "first.tflite")
    user.pick(panel.against, "Another file…")
    assert {"conv/w", "logits/w"} <= set(names()) and "middle/w" not in names()
    user.pick(panel.against, "Source model")
    assert names() == ["conv/w", "middle/w", "logits/w"]
    header = panel.table.horizontalHeader()
    user.click(header.viewport(), QPoint(20, 10))
    assert names() == ["middle/w", "logits/w", "conv/w"]
    user.type(panel.search, "logits")
    user.click_row(panel.table, "logits/w")
    assert names() == ["logits/w"] and user.inspector.title.text() == "logits/w"

    user.will_choose(tmp_path / "saved.toml")
    user.press("Ctrl+S")
    user.type(panel.search, " ")
    user.pick(panel.against, "Saved recipe")
    assert names() == [] and panel.table.empty_text == "Nothing differs."


def test_the_error_of_each_layer_sorts_the_worst_first(user, classifier):
    user.drop(*classifier)
    user.select("middle")
    user.type(user.inspector.tensor.range.bounds[1], "0.1")
    user.press("Ctrl+3")
    user.click(user.button("Error of each layer"))
    table = user.workbench.explorer.repair.layers.table
    header = table.horizontalHeader()
    user.click(header.viewport(), QPoint(header.sectionViewportPosition(1) + 20, 10))
    assert user.read_table(table)[0][0] == "FULLY_CONNECTED #3 middle"
    last = user.document.evaluation.layers[user.snapshot.find("scores")]
    assert last.own > last.total + 15


def test_the_graph_shows_a_float_island_and_shares_the_selection(user, tmp_path):
    net = models.Net()
    island = net.add("SIN", [net.dense(net.input((1, 8), "x"), 8, "first")], name="island")
    model = net.save(tmp_path / "m.tflite", net.dense(island, 4, "last"))
    np.savez(tmp_path / "m.npz", **net.samples())
    user.drop(model, tmp_path / "m.npz")
    user.press("Ctrl+2")
    canvas = user.workbench.explorer.graph.canvas
    kinds = [node.kind for node in canvas.diagram.nodes[2:7]]
    assert kinds == ["int8", "conversion", "float", "conversion", "int8"]
    assert list(canvas.diagram.centres[:, 1]) == sorted(set(canvas.diagram.centres[:, 1]))

    user.click(canvas, canvas.place_of(4).toPoint())
    assert user.inspector.title.text() == "SIN #1"
    user.press("F8")
    user.document.selection.select(user.snapshot.find("last/w"))
    assert canvas.selected == 6
    before = canvas.place_of(4)
    QTest.mousePress(canvas, Qt.MouseButton.LeftButton, pos=QPoint(20, 20))
    QTest.mouseMove(canvas, QPoint(50, 60))
    QTest.mouseRelease(canvas, Qt.MouseButton.LeftButton, pos=QPoint(50, 60))
    assert (canvas.place_of(4) - before).toPoint() == QPoint(30, 40)

    user.window.resize(1280, 720)
    user.press("Ctrl+0")
    assert canvas.zoom < 1 and canvas.rect().contains(canvas.place_of(8).toPoint())
    assert not canvas.grab().isNull()


@needs_shared
def test_the_graph_enters_a_loop(user):
    user.drop(CASES / "keras_gru_while.tflite")
    user.press("Ctrl+2")
    canvas = user.workbench.explorer.graph.canvas
    loop = next(node for node in canvas.diagram.nodes if node.title.startswith("WHILE"))
    user.document.selection.select(loop.key)
    user.press("Return")
    assert canvas.diagram.subgraph == loop.callees[-1]
