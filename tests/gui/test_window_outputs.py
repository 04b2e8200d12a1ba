"""The verdict in the header, the outputs side by side, and the data that they come from."""

import numpy as np
import pytest
from PIL import Image

from quantlens.recipe import Rule
from quantlens_gui.app import settle
from quantlens_gui.state import view_builder
from quantlens_gui.widgets import theme
from support import text
from support.models import Net


def background(widget):
    return widget.grab().toImage().pixelColor(3, 3)


@pytest.fixture
def segmenter(tmp_path):
    """It finds what is bright. With folders of photos and masks, to calibrate on and to test."""
    net = Net()
    image = net.input((1, 16, 16, 1), "image")
    logits = net.add("ADD", [net.times(image, 20.0), net.constant(-10.0)], name="logits")
    for folder in "photos", "unseen", "masks":
        (tmp_path / folder).mkdir()
    for at in range(4):
        pixels = np.zeros((16, 16), np.uint8)
        pixels[: 4 + at] = 255
        for folder in "photos", "unseen", "masks":
            Image.fromarray(pixels).save(tmp_path / folder / f"{at}.png")
    return net.save(tmp_path / "model.tflite", net.add("LOGISTIC", [logits]))


def test_a_ruined_model_looks_ruined_and_an_old_verdict_looks_old(user, tmp_path):
    user.click(user.window.welcome.example)
    user.pick(user.window.header.effort, "fast")
    settle(user.window)
    bar, outputs = user.window.header.verdict, user.workbench.explorer.outputs
    assert "keeps its classification task" in user.read(bar) and "51.7 kB →" in user.read(bar)
    assert user.document.evaluation.cost.latency.other_ms > 0 and bar.latency.isVisible()
    assert outputs.isVisible() and user.operators.isVisible()

    user.press("Ctrl+]")
    kept = outputs.sample.name
    clip = Rule.parse({"tensor": "conv/output", "range": [0, 0.01]})
    user.document.edit(user.document.recipe.with_rule(clip))
    assert "out of date" in user.read(bar) and "keeps" not in user.read(bar)
    assert "Out of date" in user.read(outputs) and outputs.canvas.is_stale
    settle(user.window)
    assert "does not keep its classification task" in user.read(bar)
    assert background(bar) == theme.colour("error_card") and "−" in user.read(bar.agreement)
    assert outputs.sample.name == kept and not outputs.canvas.is_stale

    user.click(bar.see)
    ranking = user.document.evaluation.outputs.gallery.ranking
    for key, rank in ("Home", 0), ("Right", 1), ("Down", 2), ("Left", 1), ("End", 59):
        user.press(key)
        assert outputs.sample == ranking[rank]
    assert "Both models say" in user.read(outputs)
    user.press("Home")
    assert "and the quantized one says" in user.read(outputs)

    narrow = outputs.canvas.areas()["Float"].width()
    user.press("Ctrl+Shift+W")
    assert outputs.canvas.areas()["Float"].width() > 1.5 * narrow

    user.press("Ctrl+E")
    assert "does not keep" in user.read(user.window.exporter.dialog)


def test_the_verdict_waits_for_no_search_of_a_step_that_was_left(user, classifier, monkeypatch):
    searched, search = [], view_builder.searched_snapshot

    def noted(workspace, recipe, *rest):
        searched.append(recipe.settings.effort)
        return search(workspace, recipe, *rest)

    monkeypatch.setattr(view_builder, "searched_snapshot", noted)
    user.document.opened.connect(lambda: user.document.set("effort", "fast"))
    user.drop(*classifier)
    settle(user.window)
    assert user.document.evaluation.verdict and "auto" not in searched


def test_micro_shows_the_arena_in_place_of_the_latency(user, classifier):
    user.drop(*classifier)
    user.pick(user.workbench.settings.rows["target"].editor, "tflm")
    settle(user.window)
    bar, (source, export) = user.window.header.verdict, user.document.evaluation.cost.arenas
    assert bar.arena.isVisible() and not bar.latency.isVisible() and source > export > 0


def test_test_samples_labels_and_the_task_are_used_and_remembered(new_user, segmenter, tmp_path):
    user = new_user()
    user.drop(segmenter)
    assert "Choose data" in user.read(user.window.header.verdict)
    dialog = user.choose_data(tmp_path / "photos")
    user.choose_data(tmp_path / "unseen", "test_data")
    (tmp_path / "masks" / "3.png").rename(tmp_path / "3.png")
    user.choose_data(tmp_path / "masks", "labels")
    assert "3.png has no label" in user.read(dialog) and not dialog.use.isEnabled()
    (tmp_path / "3.png").rename(tmp_path / "masks" / "3.png")
    user.choose_data(tmp_path / "masks", "labels")
    user.type(dialog.form.editors["data.std"], "255")
    assert "unseen" in dialog.tiles.tiles[0].name
    user.click(dialog.use)

    explorer = user.workbench.explorer
    explorer.show_page(explorer.outputs)
    task = explorer.outputs.task
    user.pick(task.editors["task"], "detection")
    settle(user.window)
    assert "task=detection does not fit" in user.read(user.window.header.verdict)
    user.pick(task.editors["task"], "segmentation")
    user.click(task.more)
    user.type(task.editors["task.threshold"], "0.7")
    settle(user.window)
    assert "above a probability of 0.7" in user.read(task)
    assert "4 held-out samples" in user.read(user.window.header.verdict)
    assert "100.0 → 100.0" in user.read(user.window.header.verdict.score)
    assert "True labels" in explorer.outputs.canvas.areas()

    later = new_user()
    later.drop(segmenter)
    assert later.document.sources == user.document.sources
    assert later.document.recipe == user.document.recipe and not later.document.unsaved


def test_text_is_refused_until_it_has_a_tokenizer_and_then_shows_its_tokens(user, tmp_path):
    net, vectors = text.encoder()
    lines = text.save_text(tmp_path, ["the cat sat", "the café", "cat cat"])
    user.drop(net.save(tmp_path / "model.tflite", vectors), lines)
    assert "data.tokenizer" in user.banner("error")
    user.click(user.button("Set how it is read"))
    dialog = user.window.files.data_dialog
    user.will_choose(text.save_tokenizer(tmp_path))
    user.click(user.button("file of the tokenizer", dialog))
    assert dialog.tiles.tiles[0].tokens == ("[CLS]", "the", "cat", "sat", "[SEP]", *["[PAD]"] * 3)
    user.click(dialog.use)
    user.document.set("task", "embedding")
    settle(user.window)
    drawing = user.workbench.explorer.outputs.canvas.drawing
    shown = [drawing.others["Input"].words[0].text, *(bar.name for bar in drawing.reference.bars)]
    assert all(any(line in each for each in shown) for line in lines.read_text("utf-8").split("\n"))


def test_a_toggle_on_auto_does_not_look_on(user, classifier):
    user.drop(classifier[0])
    toggle = user.workbench.settings.rows["fuse_lstm"].editor
    seen = []
    for _ in range(4):
        seen.append((user.document.recipe.settings.fuse_lstm, toggle.checkState().name))
        user.click(toggle)
    auto = "auto", "PartiallyChecked"
    assert seen == [auto, (False, "Unchecked"), (True, "Checked"), auto]
