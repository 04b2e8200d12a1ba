"""Finding the cause: chains, fixes, flags and the overview."""

import numpy as np
from PySide6.QtWidgets import QApplication

from quantlens_gui.app import settle
from quantlens_gui.widgets.basic import RichText
from quantlens_gui.widgets.fix_button import FixButton
from support import litert


def offers(widget):
    return [offer for offer in widget.findChildren(FixButton) if offer.isVisible()]


def sentence(user):
    return next(
        each for each in user.inspector.tensor.cards.findChildren(RichText) if each.isVisible()
    )


def test_follow_the_chain_then_click_the_narrowest_fix(user, peephole, tmp_path):
    model, data = peephole
    user.drop(model, data)
    user.pick(user.window.header.mode, "dynamic")
    user.press("F8")
    assert user.inspector.title.text() == "input_to_f"

    user.follow_link(sentence(user), 2)
    assert user.inspector.title.text() == "peephole_i"
    user.follow_link(sentence(user))
    assert user.workbench.settings.rows["min_elements"].editor.hasFocus()
    user.select("out/w")
    user.press("Alt+Left")
    assert user.inspector.title.text() == "peephole_i"
    user.click(user.button("Copy", user.inspector.tensor.cards))
    assert "[too_few_elements]" in QApplication.clipboard().text()

    narrowest, *_, widest = offers(user.inspector)
    assert narrowest.accessibleName() == "Lower min_elements to 32 for LSTM #0"
    assert narrowest.accessibleDescription().startswith("Quantizes 11 tensors · −")
    assert widest.accessibleName().endswith("for the whole model")
    steps = len(user.document.history.steps)
    user.click(narrowest)
    assert (
        not user.document.view.skipped
        and user.read(user.workbench.rules).count("min_elements") == 1
    )
    assert len(user.document.history.steps) == steps + 1

    user.export(tmp_path / "fixed.tflite")
    assert litert.worst_sqnr(model, tmp_path / "fixed.tflite", np.load(data)) > 25


def test_the_overview_groups_by_root_cause_and_fixes_a_whole_group(user, peephole):
    user.drop(peephole[0])
    user.pick(user.window.header.mode, "dynamic")
    user.press("Ctrl+4")
    findings = user.workbench.explorer.findings
    heading, *members = user.read_table(findings.table)
    assert heading[0] == "Skipped: Under min_elements" and heading[1].startswith("11 tensors")
    assert len(members) == 11
    user.click_row(findings.table, "recurrent_to_g")
    assert user.inspector.title.text() == "recurrent_to_g"
    user.click(offers(findings)[-1])
    assert user.read_table(findings.table) == []


def test_the_example_shows_a_flag_and_its_fix_lowers_the_error(user):
    user.click(user.window.welcome.example)
    user.select("signal")
    assert "Range set by outliers" in user.read(user.inspector)
    before = user.output_error()
    user.click(offers(user.inspector)[0])
    assert "Range set by outliers" not in user.read(user.inspector)
    gain = user.output_error() - before
    assert gain > 3


def test_flipping_fuse_lstm_is_one_line_and_the_selection_follows(user):
    user.click(user.window.welcome.example)
    toggle, changes = user.workbench.settings.rows["fuse_lstm"], user.workbench.changes.table
    settle(user.window)
    assert toggle.count.text() == "1"
    fused = next(op for op in user.snapshot.graph.operators.values() if "LSTM" in op.kind)
    user.select(fused.intermediates[1])
    assert user.inspector.tensor.histogram.picture.stats.count > 0

    user.click(toggle.editor)
    assert fused.id not in user.snapshot.graph.operators
    assert "lstm/" in user.snapshot.name_of(_tensor_of(user))
    inner = [name for name in user.snapshot.graph.names if "step_3" in name][-3]
    user.select(inner)

    user.click(toggle.editor)
    assert user.document.view.outline.owner(user.document.selection.key) == fused.id
    folded = user.read_table(changes)
    assert " operators became " in folded[0][0] and len(folded) < 10
    user.click_row(changes, "became")
    user.press("Right")
    assert len(user.read_table(changes)) > 100

    user.press("Ctrl+Z")
    assert user.document.selection.key == user.snapshot.find(inner)


def _tensor_of(user):
    key, operators = user.document.selection.key, user.snapshot.graph.operators
    return operators[key].outputs[0] if key in operators else key
