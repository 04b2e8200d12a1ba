"""Export's by-products, and what a desktop program owes its user."""

import json
import shlex
import subprocess
import sys

import pytest
from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QApplication, QMessageBox
from window_user import rendered

from quantlens_gui.widgets import theme
from support import models

ANSWERS = QMessageBox.StandardButton


def will_answer(answer):
    QTimer.singleShot(0, lambda: QApplication.activeModalWidget().button(answer).click())


@pytest.mark.skipif(sys.platform == "win32", reason="splits the command as a POSIX shell does")
def test_the_copied_command_writes_the_same_bytes(user, classifier, tmp_path):
    user.drop(*classifier)
    user.pick(user.workbench.settings.rows["input_type"].editor, "int8")
    user.select("middle")
    user.type(user.inspector.tensor.range.bounds[1], "1.5")
    target = tmp_path / "it's $HOME.tflite"
    user.press("Ctrl+E")
    dialog = user.window.exporter.dialog
    assert "no operator" in user.read(dialog) and "kB →" in user.read(dialog)
    user.click(dialog.beside)
    user.will_choose(target)
    user.click(dialog.save)
    assert target.with_suffix(".report.html").exists() and not user.document.unsaved
    assert "1.5" in target.with_suffix(".recipe.toml").read_text()
    user.click(user.button("Copy formulas"))
    assert "round(" in QApplication.clipboard().text()

    user.click(user.button("Copy command"))
    written = target.read_bytes()
    target.unlink()
    arguments = shlex.split(QApplication.clipboard().text())[1:]
    script = "from quantlens_gui.launch import main; main()"
    subprocess.run([sys.executable, "-c", script, *arguments], check=True, capture_output=True)
    assert target.read_bytes() == written


def test_names_stay_text(user, tmp_path):
    net = models.Net()
    hidden = net.dense(net.input((1, 8), "=1+1"), 8, "<b>x</b>")
    user.drop(net.save(tmp_path / "<i>a&b.tflite", hidden))
    assert user.window.header.model.text().strip() == "<i>a&&b.tflite"
    assert "<i>a&b.tflite stores no ranges" in user.read(user.window.notices)
    user.select("<b>x</b>")
    assert user.inspector.title.text() == rendered(user.inspector.title.toolTip()) == "<b>x</b>"
    assert "no range for =1+1 and <b>x</b>" in user.read(user.inspector)
    table = user.operators.table
    assert "<b>x</b>" in rendered(table.currentIndex().siblingAtColumn(0).data(3))
    user.select("=1+1")
    user.press("Ctrl+C")
    assert QApplication.clipboard().text().startswith("'=1+1\t")

    user.will_choose(tmp_path / "report.json")
    user.window.commands.save_report.trigger()
    user.wait()
    assert json.loads((tmp_path / "report.json").read_text())["tensors"][0]["name"] == "=1+1"


def test_unsaved_tuning_is_asked_about(user, classifier, tmp_path):
    user.drop(classifier[0])
    user.pick(user.window.header.mode, "float16")
    will_answer(ANSWERS.Cancel)
    assert not user.window.close()
    will_answer(ANSWERS.Save)
    user.will_choose(tmp_path / "kept.toml")
    assert user.window.close()
    assert 'mode = "float16"' in (tmp_path / "kept.toml").read_text()


def test_tuning_is_recovered_after_a_crash_but_not_from_a_living_window(new_user, classifier):
    first = new_user()
    first.drop(classifier[0])
    first.pick(first.window.header.mode, "float16")
    assert new_user().banner("recovery") is None

    first.window.store.close()  # Its lock goes, as it does when the process dies.
    later = new_user()
    later.click(later.button("Recover"))
    assert later.snapshot.recipe.settings.mode == "float16" and later.document.unsaved
    will_answer(ANSWERS.Discard)
    assert later.window.close()
    assert new_user().banner("recovery") is None


def test_recent_files_the_layout_and_the_theme_are_remembered(new_user, classifier, qtbot):
    first = new_user()
    first.drop(classifier[0])
    splitter = first.workbench.explorer.parent()
    splitter.moveSplitter(500, 1)
    share = splitter.sizes()[0] / splitter.width()
    first.window.set_theme("dark")
    first.window.close()
    theme.apply("light")

    second = new_user()
    assert second.window.grab().toImage().pixelColor(700, 300).lightness() < 60
    second.click(second.button("classifier.tflite"))
    splitter = second.workbench.explorer.parent()
    assert splitter.sizes()[0] / splitter.width() == pytest.approx(share, abs=0.02)

    menu = second.window.commands.recent
    for _ in range(2):
        menu.aboutToShow.emit()
        (action,) = menu.actions()
        with qtbot.waitSignal(second.document.opened):
            action.trigger()


def test_a_model_that_changes_on_disk_is_reloaded_with_its_recipe(user, classifier, qtbot):
    model = classifier[0]
    user.drop(model)
    user.pick(user.window.header.mode, "dynamic")
    model.write_bytes(model.read_bytes()[:1000])
    qtbot.waitUntil(lambda: user.banner("disk") is not None)
    user.press("Ctrl+R")
    assert "cut short" in user.banner("error") and user.banner("disk")

    models.peephole_lstm(model)
    user.button("Reload").click()
    user.document.set("min_elements", 1)  # While the model is being read.
    user.wait()
    settings = user.snapshot.recipe.settings
    assert (settings.mode, settings.min_elements) == ("dynamic", 1)
    assert "input_to_f" in user.snapshot.graph.names and user.banner("disk") is None


def test_an_export_asks_before_it_replaces_another_recipe(user, classifier, tmp_path, monkeypatch):
    (tmp_path / "out.recipe.toml").write_text("earlier")
    user.drop(*classifier)
    user.will_choose(tmp_path / "out.tflite")
    for answer in ANSWERS.Cancel, ANSWERS.Yes:
        user.press("Ctrl+E")
        user.click(user.window.exporter.dialog.beside)
        monkeypatch.setattr(QMessageBox, "exec", lambda _, answer=answer: answer)
        user.click(user.window.exporter.dialog.save)
        kept = (tmp_path / "out.recipe.toml").read_text() == "earlier"
        assert kept == (answer == ANSWERS.Cancel) != (tmp_path / "out.tflite").exists()


def test_it_fits_a_small_screen_and_f6_visits_every_panel(user, classifier):
    user.drop(classifier[0])
    user.window.resize(1280, 720)
    user.wait()
    assert user.window.size().toTuple() == (1280, 720)
    for panel in (
        user.inspector,
        user.workbench.settings,
        user.workbench.changes,
        user.workbench.explorer,
    ):
        user.press("F6")
        assert panel.isAncestorOf(QApplication.focusWidget())
