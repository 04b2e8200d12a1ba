"""The data dialog: what it shows, what it warns of, and what it hands to the window."""

import threading

import numpy as np
from PIL import Image
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QComboBox, QFileDialog

from quantlens.data import load_data
from quantlens_gui.panels import data_dialog
from support.models import Net


def colour_of_tile(dialog, at):
    return dialog.tiles.grab().toImage().pixelColor(dialog.tiles.cell(at).center().toPoint()).name()


def test_photos_are_previewed_mended_and_used(user, tmp_path, monkeypatch):
    net = Net()
    image = net.ranged(net.input((1, 8, 8, 3), "image"), -1, 1)
    user.drop(net.save(tmp_path / "model.tflite", net.conv(image, 4)))
    (tmp_path / "photos").mkdir()
    for colour in "blue", "red":
        Image.new("RGB", (30, 20), colour).save(tmp_path / "photos" / f"{colour}.png")
    threads = []
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(tmp_path / "photos"))
    monkeypatch.setattr(
        data_dialog,
        "load_data",
        lambda *paths: threads.append(threading.current_thread()) or load_data(*paths),
    )
    user.press("Ctrl+Shift+D")
    dialog = user.window.files.data_dialog
    assert threads and threading.main_thread() not in threads
    assert "2 samples for 1×8×8×3 float32, with values from 0 to 255.0\n" in user.read(dialog)
    assert "stored range says −1.00 to 1.00" in user.read(dialog)
    assert colour_of_tile(dialog, 1) == "#ff0000"

    user.click(user.button("Set data.mean=127.5", dialog))
    user.pick(dialog.form.editors["data.channel_order"], "bgr")
    assert "from −1.000 to 1.000" in user.read(dialog) and "stored range" not in user.read(dialog)
    assert colour_of_tile(dialog, 1) == "#0000ff"
    assert user.document.sources.data is None and not user.document.history.can_undo

    user.click(dialog.use)
    assert user.document.sources.data == tmp_path / "photos"
    assert tuple(user.snapshot.stats[user.snapshot.find("image")].range) == (-1, 1)
    user.press("Ctrl+Z")
    assert not user.document.history.can_undo and "stored range" in user.banner("data")


def test_a_csv_file_that_needs_a_setting(user, tmp_path):
    net = Net()
    user.drop(net.save(tmp_path / "model.tflite", net.dense(net.input((1, 3), "x"), 2)))
    (tmp_path / "data.csv").write_text("1;2,5;3;0\n4;5;8;1\n")
    dialog = user.choose_data(tmp_path / "data.csv")
    assert "data.label_column=4" in user.read(dialog) and not dialog.use.isEnabled()
    user.type(dialog.form.editors["data.label_column"], "4")
    assert [tile.caption for tile in dialog.tiles.tiles] == ["line 1 · class 0", "line 2 · class 1"]

    std = dialog.form.editors["data.std"]
    for typed in "0", "2":  # With no Enter.
        std.selectAll()
        QTest.keyClicks(std, typed)
        user.click(dialog.use)
        assert (user.window.files.data_dialog is None) == (typed == "2")
    assert tuple(user.snapshot.stats[user.snapshot.find("x")].range) == (0.5, 4)


def test_every_sample_is_read_and_cancel_changes_nothing(user, tmp_path):
    net = Net()
    total = net.add("ADD", [net.input((1, 500), "a"), net.input((1, 500), "b")])
    data = net.samples(100)
    data["b"][1, 0, 7] = 99  # In a sample that is not shown.
    np.savez(tmp_path / "good.npz", **data)
    data["a"][2, 0, 0] = np.nan
    np.savez(tmp_path / "bad.npz", **data)
    user.drop(net.save(tmp_path / "model.tflite", total), tmp_path / "good.npz")
    user.press("Ctrl+D")
    dialog = user.window.files.data_dialog
    user.pick(
        next(
            each
            for each in dialog.findChildren(QComboBox)
            if each.count() == 2 and each.isVisible()
        ),
        "b",
    )
    assert "to 99.00" in user.read(dialog)

    user.will_choose(tmp_path / "bad.npz")
    user.click(user.button("Choose a file", dialog))
    assert "sample 2 holds NaN for the input 'a'" in user.read(dialog)
    assert not dialog.use.isEnabled()
    user.click(user.button("Cancel", dialog))
    assert user.document.sources.data == tmp_path / "good.npz"
