from PySide6.QtWidgets import QApplication

from support.devices import needs_micro


@needs_micro
def test_an_export_for_micro_shows_its_arena_and_becomes_a_c_array(user, classifier, tmp_path):
    user.drop(*classifier)
    document = user.window.document
    document.edit(document.recipe.with_settings({"target": "tflm"}))
    user.wait()
    user.press("Ctrl+E")
    dialog = user.window.exporter.dialog
    assert "an arena of" in user.read(dialog)
    user.click(dialog.copy)
    assert "resolver.AddConv2D();" in QApplication.clipboard().text()

    user.click(dialog.as_array)
    user.will_choose(tmp_path / "model.cc")
    user.click(dialog.save)
    assert "g_model[] = {" in (tmp_path / "model.cc").read_text()
    assert "Ran on TFLite Micro too" in user.banner("export")


def test_a_row_says_what_the_device_would_make_of_it(user):
    user.click(user.window.welcome.example)
    user.pick(user.workbench.settings.rows["target"].editor, "ethos_u")
    assert any(row[2].endswith(" CPU") for row in user.read_table(user.operators.table))
