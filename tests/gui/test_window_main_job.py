"""The main job, and the states around it."""

import numpy as np
from PySide6.QtWidgets import QApplication

from quantlens.explain import Row
from quantlens.recipe import SETTINGS
from support import litert
from support.shared import CORPUS, needs_shared


def test_find_a_skipped_tensor_change_the_setting_and_export(user, peephole, tmp_path):
    model, data = peephole
    user.will_choose(model)
    user.click(user.window.welcome.open)
    user.choose_data(data)
    user.click(user.window.files.data_dialog.use)
    user.pick(user.window.header.mode, "dynamic")
    assert "11 skipped" in user.read(user.window.header)

    user.follow_link(user.window.header.tensors)
    rows = user.read_table(user.operators.table)
    assert [row[2] for row in rows[1:]] == ["skipped"] * 11
    assert user.inspector.title.text() == "input_to_i"
    why = user.read(user.inspector)
    assert "takes all 11 of its weights as int8, or none" in why
    assert "peephole_i" in why and "fewer than 1,024" in why

    size_before = user.snapshot.summary.estimated_bytes
    user.type(user.workbench.settings.rows["min_elements"].editor, "32")
    changes = user.read_table(user.workbench.changes.table)
    assert [row[1] for row in changes] == ["skipped → int8"] * 11
    assert "0 skipped" in user.read(user.window.header)
    assert user.operators.table.empty_text == "No tensor is skipped."

    exported = tmp_path / "small.tflite"
    user.export(exported)
    assert "Wrote small.tflite" in user.banner("export") and " dB" in user.banner("export")
    assert exported.stat().st_size < size_before / 2
    assert litert.worst_sqnr(model, exported, np.load(data)) > 25


def test_undo_and_redo_move_the_controls_and_the_diff(user, classifier):
    user.drop(*classifier)
    toggle = user.workbench.settings.rows["per_channel"].editor
    user.click(toggle)
    assert any("32 scales →" in row[2] for row in user.read_table(user.workbench.changes.table))
    user.press("Ctrl+Z")
    assert toggle.isChecked() and not user.window.commands.undo.isEnabled()
    assert any("→ 32 scales" in row[2] for row in user.read_table(user.workbench.changes.table))
    user.press("Ctrl+Shift+Z")
    assert not toggle.isChecked() and not user.snapshot.recipe.settings.per_channel


def test_every_setting_has_a_control_with_its_help(user, classifier):
    user.drop(*classifier)
    user.click(user.workbench.settings.show_all)
    editors = {key: row.editor for key, row in user.workbench.settings.rows.items()}
    editors["mode"] = user.window.header.mode
    assert editors.keys() == SETTINGS.keys()
    for key, editor in editors.items():
        assert editor.isVisible() and f"In a recipe: {key}." in editor.toolTip()


def test_a_model_alone_shows_its_weights_and_offers_a_way_on(user, classifier):
    user.drop(classifier[0])
    assert user.inspector.tensor.histogram.picture.stats.count == 8 * 3 * 3 * 3
    user.select("middle")
    assert user.inspector.tensor.histogram.picture.empty_text.startswith("Not measured")
    assert "stores no ranges" in user.banner("ranges")
    user.press("Ctrl+E")
    dialog = user.window.exporter.dialog
    assert not dialog.save.isEnabled() and "Choose data" in user.read(dialog)
    dialog.reject()

    user.click(user.button("Use dynamic mode"))
    assert user.banner("ranges") is None
    assert Row(user.snapshot, user.snapshot.find("middle/w")).type == "int8"


def test_the_filter_finds_names_operators_and_reasons(user, peephole):
    user.drop(*peephole)
    user.pick(user.window.header.mode, "dynamic")

    def found(words):
        user.press("Ctrl+F")
        user.type(user.operators.search, words)
        return [row.key for row in user.operators.rows.rows if row.role]

    peepholes = [user.snapshot.find(f"peephole_{gate}") for gate in "ifo"]
    assert found("PEEPHOLE") == found("min_elements") == peepholes
    assert found("fully weights") == [user.snapshot.find("out/w")]
    assert found("nothing like it") == []


def test_an_operator_folds_and_rows_copy_at_full_precision(user, classifier):
    user.drop(*classifier)
    count = len(user.operators.rows.rows)
    user.select("conv/w")
    user.press("Ctrl+C")
    name, *_, low, high = QApplication.clipboard().text().strip().split("\t")
    values = user.snapshot.tensors[user.snapshot.find("conv/w")].values()
    assert (name, float(low), float(high)) == ("conv/w", values.min(), values.max())
    user.press("Left")
    assert len(user.operators.rows.rows) == count - 3
    user.press("Right")
    assert len(user.operators.rows.rows) == count


def test_a_bad_file_is_a_message_and_the_open_model_stays(user, classifier, tmp_path):
    model, data = classifier
    cut = tmp_path / "cut.tflite"
    cut.write_bytes(model.read_bytes()[:600])
    user.drop(cut)
    assert "cut.tflite" in user.banner("error") and user.window.welcome.isVisible()

    user.drop(model, data)
    assert user.banner("error") is None
    user.drop(cut)
    assert "cut.tflite" in user.banner("error") and user.document.sources.model == model

    np.save(tmp_path / "wrong.npy", np.zeros((4, 5), np.float32))
    user.drop(tmp_path / "wrong.npy")
    assert "wrong.npy" in user.banner("error") and user.document.sources.data == data
    assert user.snapshot.samples == 24


def test_a_bad_value_is_marked_and_a_contradiction_is_taken_back(user, classifier):
    user.drop(*classifier)
    rows = user.workbench.settings.rows
    user.type(rows["default_range"].editor, "3, 1")
    assert "low below high" in user.read(rows["default_range"])
    assert not user.document.history.can_undo

    user.pick(rows["input_type"].editor, "int8")
    user.pick(user.window.header.mode, "float16")
    assert "needs an integer mode" in user.banner("error")
    assert user.window.header.mode.currentText() == "int8"
    assert len(user.document.history.steps) == 2


def test_measuring_can_be_cancelled_and_taken_up_again(user, classifier, qtbot):
    status = user.window.status
    with qtbot.waitSignal(user.document.opened):
        user.drop(*classifier, wait=False)
    qtbot.waitUntil(lambda: status.message.text().startswith("Measuring"))
    user.click(status.cancel)
    assert status.message.text() == "Measuring was stopped" and user.snapshot.samples == 0
    user.click(status.resume)
    user.output_error()
    assert status.message.text() == "Up to date · measured on 24 samples"


@needs_shared
def test_every_corpus_model_opens(user):
    models = [*CORPUS.glob("models/*.tflite"), *CORPUS.glob("models/*.circle")]
    assert models
    for model in models:
        user.drop(model)
        assert (user.banner("error"), user.document.sources.model) == (None, model)
        listed = {row.key for row in user.operators.rows.rows}
        assert listed >= {*user.snapshot.graph.operators, *user.snapshot.graph.tensors}
