"""Endless loops, full disks, kills and damaged settings: the window keeps the tuning."""

import json
import random
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
from PySide6.QtCore import QByteArray, QEvent
from PySide6.QtGui import QContextMenuEvent
from PySide6.QtWidgets import QApplication

from quantlens.runtime import process
from quantlens_gui.state.jobs import Scheduler
from quantlens_gui.state.sources import Sources
from quantlens_gui.state.store import Store
from support.bad_days import endless_loop, full_disk, leftovers, posix_only, start_quantlens
from support.models import Net

FIXTURES = Path(__file__).parents[1] / "fixtures"

# Makes one edit in the real window, and says so once it has been stored.
TUNE_ON_OPENING = """
import signal
from quantlens_gui.state.document import Document
from PySide6.QtCore import QTimer
signal.signal(signal.SIGINT, signal.SIG_DFL)  # The tests themselves may run in the background.
def open(self, *arguments, open=Document.open):
    tune = lambda: (self.set("mode", "float16"), print("tuned", flush=True))
    self.opened.connect(lambda: QTimer.singleShot(0, tune))
    open(self, *arguments)
Document.open = open
"""


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """What a window of format 1 left when it was killed. Every later version must open it."""
    monkeypatch.chdir(FIXTURES / "format-1")
    return shutil.copytree(FIXTURES / "window-1", tmp_path / "settings")


@pytest.fixture
def children(monkeypatch):
    started, start = [], process.subprocess.Popen
    monkeypatch.setattr(
        process.subprocess, "Popen", lambda *a, **k: started.append(start(*a, **k)) or started[-1]
    )
    return started


def test_what_format_1_stored_is_restored(stored, new_user):
    user = new_user()
    assert [each.model.name for each in user.window.store.recent] == ["model.tflite"]
    assert user.window.grab().toImage().pixelColor(700, 300).lightness() < 60
    assert user.window.restoreGeometry(user.window.store.settings.value("geometry"))
    user.click(user.button("Recover"))
    assert user.snapshot.recipe.settings.mode == "float16"


def test_settings_of_the_wrong_kind_do_not_stop_the_window(stored, new_user):
    (stored / "window-1.ini").write_text("geometry=a\nrecent=[1]\ntheme=a, b\n[splitters]\nwhole=1")
    assert new_user().banner("recovery")


def test_damage_anywhere_in_the_store_is_survived(stored, tmp_path):
    rng = random.Random(0)
    for number in range(60):
        folder = shutil.copytree(stored, tmp_path / str(number))
        for path in sorted(folder.rglob("*.*")):
            content = path.read_bytes()
            at = rng.randrange(len(content) + 1)
            path.write_bytes(content[:at] + rng.randbytes(3) + content[at + 3 :] * (number % 2))
        store = Store(folder)
        assert isinstance(store.settings.value("geometry"), QByteArray | None)
        assert all(each.model.exists() for each in store.recent)
        assert not store.backup() or store.backup().recipe.settings.mode
        store.close()


def test_tuning_of_a_later_format_is_left_alone(stored):
    (path,) = stored.glob("unsaved/*.json")
    path.write_text(path.read_text().replace('"format": 1', '"format": 2'))
    assert Store(stored).backup() is None and path.exists()


@posix_only
def test_the_tuning_survives_ctrl_c(tmp_path, classifier):
    elsewhere = (
        "from PySide6.QtCore import QStandardPaths\n"
        f"QStandardPaths.writableLocation = lambda _: {str(tmp_path / 'config')!r}"
    )
    with start_quantlens(tmp_path, classifier[0], before=elsewhere + TUNE_ON_OPENING) as window:
        assert window.stdout.readline() == "tuned\n"
        window.send_signal(signal.SIGINT)
        assert "Traceback" not in window.communicate()[1] and window.returncode == 0
    assert Store(tmp_path / "config").backup().recipe.settings.mode == "float16"


def test_an_endless_loop_is_cancelled_or_times_out(user, tmp_path, qtbot, children, monkeypatch):
    model, samples = endless_loop(tmp_path / "loop.tflite")
    np.savez(tmp_path / "loop.npz", **samples)
    user.drop(model, tmp_path / "loop.npz", wait=False)
    qtbot.waitUntil(lambda: bool(children), timeout=60_000)
    user.press("Esc")
    assert all(child.returncode is not None for child in children) and not user.banner("error")
    monkeypatch.setattr(Scheduler, "timeout", 0.2)
    user.press("Ctrl+R")
    assert "WHILE" in user.banner("error")


@posix_only
def test_a_full_disk_is_told_and_loses_nothing(user, classifier, tmp_path):
    (tmp_path / "out.tflite").write_bytes(b"earlier")
    user.drop(classifier[0])
    with full_disk():
        user.pick(user.window.header.mode, "float16")
        user.export(tmp_path / "out.tflite")
    assert "would not survive a crash" in user.banner("backup")
    assert "earlier file is unchanged" in user.banner("error")
    assert (tmp_path / "out.tflite").read_bytes() == b"earlier" and not leftovers(tmp_path)
    user.pick(user.window.header.mode, "dynamic")
    assert user.banner("backup") is None


def test_no_write_replaces_a_file_that_the_window_reads(user, classifier, tmp_path):
    recipe, sample, other = tmp_path / "kept.toml", tmp_path / "set/0.npy", tmp_path / "b.tflite"
    recipe.write_text('format = 1\nmode = "float16"')
    sample.parent.mkdir()
    np.save(sample, np.load(classifier[1])["image"][0])
    shutil.copy(classifier[0], other)
    user.drop(classifier[0], recipe, sample.parent)
    user.will_choose(other)
    user.pick(user.workbench.changes.against, "Another file…")
    for path in classifier[0], recipe, sample, other:
        content = path.read_bytes()
        user.export(path)
        assert f"would overwrite {path.name}" in user.banner("error")
        if path != recipe:
            user.press("Ctrl+Shift+S")
        assert path.read_bytes() == content


def test_a_recent_model_outlasts_its_drive_s_absence(tmp_path):
    drive, store = tmp_path / "drive", Store(tmp_path / "settings")
    drive.mkdir()
    away = Sources(drive / "model.tflite")
    here = Sources(tmp_path / "model.tflite", drive / "data.npz")
    for path in away.model, here.model, here.data:
        path.touch()
    store.remember(here)
    store.remember(away)
    drive.rename(tmp_path / "unplugged")
    assert store.recent == [Sources(here.model)]
    store.remember(store.recent[0])
    (tmp_path / "unplugged").rename(drive)
    assert Store(tmp_path / "settings").recent == [here, away]


@pytest.mark.parametrize(
    "damaged", ["7", "[null]", '["a", 1, 2]', '["a\\u0000", null, null]', '["a']
)
def test_a_damaged_recent_entry_loses_only_itself(tmp_path, damaged):
    store, entry = Store(tmp_path / "settings"), json.dumps([str(tmp_path), None, None])
    store.settings.setValue("recent", f"[{entry}, {damaged}, {entry}]")
    assert store.recent == [Sources(tmp_path)] * 2


def test_an_undecodable_setting_loses_only_itself(stored):
    path = stored / "window-1.ini"
    damage = r"odd=@Variant(\0\0\0\x7f\0\0\0\x18PySide::PyObjectWrapper\0\0\0\0\x2xx)"
    path.write_text(path.read_text().replace("[General]", f"[General]\n{damage}"))
    assert len(Store(stored).recent) == 1


def test_a_context_menu_works_every_time(user, classifier):
    user.drop(classifier[0])
    user.select("middle")
    viewport = user.operators.table.viewport()
    for mode in "float16", "dynamic", "float":
        at = viewport.rect().center()
        event = QContextMenuEvent(QContextMenuEvent.Reason.Mouse, at, viewport.mapToGlobal(at))
        QApplication.sendEvent(viewport, event)
        menu = QApplication.activePopupWidget()
        assert menu.actions()[0].text() == "Set &mode of the selection"
        modes = user.window.commands.mode_here.actions()
        next(action for action in modes if action.data() == mode).trigger()
        menu.close()
        QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
        user.wait()
        assert mode in user.document.recipe.modes


def test_the_diff_with_a_file_shows_an_option(user, tmp_path):
    for name, activation in ("plain", 0), ("relu", 1):
        net = Net()
        net.save(tmp_path / name, net.dense(net.input((1, 8), "x"), 8, "y", activation))
    user.drop(tmp_path / "relu")
    user.pick(user.window.header.mode, "float")
    user.will_choose(tmp_path / "plain")
    user.pick(user.workbench.changes.against, "Another file…")
    (row,) = user.read_table(user.workbench.changes.table)
    assert "fusedActivationFunction: NONE → RELU" in row[0]
