"""Smaller features of the window: flags, the grid, files, and what effort=best chose."""

import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QStyleHints
from PySide6.QtTest import QAbstractItemModelTester
from PySide6.QtWidgets import QApplication

from quantlens.explain import Row
from quantlens_gui.app import settle
from quantlens_gui.plots.overlay import Overlay
from quantlens_gui.widgets.fix_button import FixButton
from quantlens_gui.widgets.table import Table
from support.models import RELU, Net


def test_a_dead_tensor_is_flagged_and_its_fix_clears_the_flag(user, tmp_path):
    net = Net()
    x = net.input((1, 8), "x")
    dead = net.dense_with(x, net.weights((8, 8)), net.constant([-50] * 8), "dead", RELU)
    np.savez(tmp_path / "data.npz", **net.samples())
    user.drop(net.save(tmp_path / "model.tflite", net.dense(dead, 4)), tmp_path / "data.npz")
    user.select("dead")
    settle(user.window)
    assert "0 for every sample" in user.read(user.inspector)
    user.click(next(each for each in user.inspector.findChildren(FixButton) if each.isVisible()))
    assert Row(user.snapshot, user.snapshot.find("dead")).reason.code == "range_by_hand"


def test_a_range_that_leaves_few_levels_is_flagged(user, classifier):
    user.drop(*classifier)
    user.select("middle")
    user.type(user.inspector.tensor.range.bounds[1], "500")
    settle(user.window)
    flags = user.document.review.flags(user.snapshot, user.snapshot.find("middle"))
    assert [flag.code for flag in flags] == ["few_levels"]
    assert "levels" in user.read(user.inspector)


def test_the_grid_has_a_line_at_each_integer(user, classifier, monkeypatch):
    drawn, draw = [], Overlay.grid
    monkeypatch.setattr(Overlay, "grid", lambda self, at: (drawn.append(at), draw(self, at)))
    user.drop(*classifier)
    user.select("middle")
    page, scale = user.inspector.tensor, Row(user.snapshot, user.snapshot.find("middle")).scale[0]
    user.click(page.grid)
    page.histogram.setXRange(0, 30 * scale, padding=0)
    user.window.grab()
    pixels_a_step = page.histogram.pixel_of(scale) - page.histogram.pixel_of(0)
    assert np.diff(drawn[-1]) == pytest.approx(pixels_a_step, abs=0.01)
    assert len(drawn[-1]) >= 30


def test_a_recipe_is_opened(user, peephole, tmp_path):
    (tmp_path / "recipe.toml").write_text('mode = "dynamic"\nmin_elements = 1\n')
    user.drop(peephole[0])
    user.will_choose(tmp_path / "recipe.toml")
    user.window.commands.open_recipe.trigger()
    user.wait()
    assert user.window.header.mode.currentText() == "dynamic" and not user.document.unsaved
    assert Row(user.snapshot, user.snapshot.find("peephole_i")).type == "int8"


def test_the_window_and_its_plots_follow_the_system_s_theme(user, classifier, monkeypatch):
    user.drop(classifier[0])
    user.window.set_theme("system")
    for scheme, is_dark in (Qt.ColorScheme.Dark, True), (Qt.ColorScheme.Light, False):
        # The offscreen platform has no scheme of its own to change.
        monkeypatch.setattr(QStyleHints, "colorScheme", lambda _, scheme=scheme: scheme)
        QApplication.styleHints().colorSchemeChanged.emit(scheme)
        user.wait()
        for widget in user.window.header, user.inspector.tensor.histogram:
            assert (widget.grab().toImage().pixelColor(2, 2).lightness() < 60) == is_dark


def test_the_methods_that_effort_chose_are_shown(user, classifier):
    user.drop(*classifier)
    user.pick(user.workbench.settings.rows["effort"].editor, "best")
    chosen = user.document.view.snapshot.choice.settings
    assert chosen and user.read(user.workbench.settings).count("by the search") == len(chosen)


def test_every_table_keeps_the_contract_of_an_item_model(user, peephole, qtlog):
    """Qt's tester checks a model now, and again at each of its signals."""
    tables = user.window.findChildren(Table)
    user.drop(*peephole)
    for table in tables:
        mode = QAbstractItemModelTester.FailureReportingMode.Warning
        QAbstractItemModelTester(table.model(), mode, table)
    user.pick(user.window.header.mode, "dynamic")
    user.type(user.operators.search, "peephole")
    user.workbench.changes.table.sort_by(0)
    for keys in "Ctrl+4", "Ctrl+3":
        user.press(keys)
    assert sum(bool(table.rows.rows) for table in tables) >= 4
    assert [each.message for each in qtlog.records if "FAIL" in each.message] == []
