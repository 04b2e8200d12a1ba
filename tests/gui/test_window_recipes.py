"""Named recipes, and the search within a budget."""

from PySide6.QtCore import Qt

from quantlens.recipe import Recipe
from quantlens_gui.app import settle
from quantlens_gui.state.named_recipes import NamedRecipes


def keep(user, name, **settings):
    user.document.edit(Recipe().with_settings({"effort": "fast", **settings}))
    user.press("Ctrl+K")
    user.type(user.workbench.explorer.recipes.name, name)
    settle(user.window)


def test_named_recipes_are_compared_and_survive_a_restart(new_user, classifier):
    user = new_user()
    user.drop(*classifier)
    keep(user, "eight <b>")
    keep(user, "four", weight_bits=4)
    figures = user.read_table(user.workbench.explorer.recipes.table)
    eight, four = (each.point for each in user.workbench.explorer.recipes.plot.dots)
    assert four.bytes < eight.bytes and four.sqnr < eight.sqnr
    keep(user, "four", weight_bits=4)
    assert "named “four” already" in user.banner("error")

    user = new_user()
    user.drop(*classifier)
    user.press("Ctrl+K")
    settle(user.window)
    panel = user.workbench.explorer.recipes
    assert user.read_table(panel.table)[:2] == figures
    user.click_row(panel.table, "eight <b>")
    user.click_row(panel.table, "four", Qt.KeyboardModifier.ControlModifier)
    user.click(panel.compare)
    view = user.document.view
    assert (view.baseline_recipe, view.snapshot.recipe) == (eight.recipe, four.recipe)
    assert user.workbench.changes.against.currentText() == "eight <b>"
    assert any("int4" in row[1] for row in user.read_table(user.workbench.changes.table))

    user.click_row(panel.table, "eight")
    user.press("Return")
    assert user.document.recipe == eight.recipe
    user.press("Delete")
    assert [row.name for row in panel.rows.rows] == ["four", "The present recipe"]
    user.click(panel.restore)
    assert [row.name for row in panel.rows.rows] == ["four", "eight <b>"]


def test_measuring_the_named_recipes_stays_stopped_after_a_cancel(user, classifier):
    user.drop(*classifier)
    panel, explorer = user.workbench.explorer.recipes, user.workbench.explorer
    half = Recipe().with_settings({"mode": "float16"})
    NamedRecipes(user.window.store.folder, classifier[0]).add("half", half)
    explorer.show_page(panel)
    user.document.cancel()
    settle(user.window)
    assert "was stopped" in panel.rows.rows[0].lack and panel.rows.rows[0].point is None
    explorer.show_page(explorer.operators)
    explorer.show_page(panel)
    settle(user.window)
    assert panel.rows.rows[0].point.agreement == 100


def test_damage_to_one_named_recipe_loses_no_other(tmp_path):
    stored = NamedRecipes(tmp_path, tmp_path / "model.tflite")
    cut, later, invalid, whole = (stored.add(name, Recipe()) for name in "abcd")
    cut.path.write_bytes(cut.path.read_bytes()[:30])
    later.path.write_text(later.path.read_text().replace('"format": 1', '"format": 2'))
    invalid.path.write_text(invalid.path.read_text().replace('"recipe": "', '"recipe": "['))
    assert stored.read() == [whole] and later.path.exists()
    assert NamedRecipes(tmp_path, tmp_path / "other.tflite").read() == []


def test_a_budget_lists_and_plots_what_it_tried_and_a_click_takes_one(user, classifier):
    user.drop(*classifier)
    user.press("Ctrl+K")
    panel = user.workbench.explorer.recipes
    form = panel.budget
    user.type(form.limit, "small")
    assert "not a budget" in form.verdict.text()
    user.type(form.limit, "7.5 kB")
    settle(user.window)
    taken = next(point for point in form.points if point.recipe == user.document.recipe)
    assert taken.bytes <= 7500 and len(form.points) > 1
    user.click(panel.plot.viewport(), panel.plot.pixel_of(-1).toPoint())
    assert user.document.recipe == form.points[-1].recipe != taken.recipe
    user.pick(form.kind, "Arena of at most")
    user.type(form.limit, "20 kB")
    assert "Set Target to tflm" in form.verdict.text()


def test_a_budget_does_not_replace_an_edit_made_meanwhile(user, classifier):
    user.drop(*classifier)
    form = user.workbench.explorer.recipes.budget
    form.limit.setText("7.5 kB")
    form.start.click()
    user.document.set("mode", "float16")
    user.wait()
    assert form.points and user.document.recipe.settings.mode == "float16"
