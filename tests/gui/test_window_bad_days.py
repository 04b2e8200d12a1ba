"""Endless loops, full disks, kills and damaged settings: the window keeps the tuning."""

import random
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
from PySide6.QtCore import QByteArray

from quantlens.runtime import process
from quantlens_gui.state.store import Store
from quantlens_gui.state.worker import Worker
from support.bad_days import endless_loop, full_disk, leftovers, posix_only, start_quantlens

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
        assert not store.leftover() or store.leftover().recipe.settings.mode
        store.close()


def test_tuning_of_a_later_format_is_left_alone(stored):
    (path,) = stored.glob("unsaved/*.json")
    path.write_text(path.read_text().replace('"format": 1', '"format": 2'))
    assert Store(stored).leftover() is None and path.exists()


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
    assert Store(tmp_path / "config").leftover().recipe.settings.mode == "float16"


def test_an_endless_loop_is_cancelled_or_times_out(user, tmp_path, qtbot, children, monkeypatch):
    model, samples = endless_loop(tmp_path / "loop.tflite")
    np.savez(tmp_path / "loop.npz", **samples)
    user.drop(model, tmp_path / "loop.npz", wait=False)
    qtbot.waitUntil(lambda: bool(children), timeout=60_000)
    user.press("Esc")
    assert all(child.returncode is not None for child in children) and not user.banner("error")
    monkeypatch.setattr(Worker, "timeout", 0.2)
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


def test_a_model_cut_short_is_reloaded_once_it_is_whole(user, classifier, tmp_path):
    model, whole = classifier[0], classifier[0].read_bytes()
    user.drop(model)
    user.pick(user.window.header.mode, "float16")
    model.write_bytes(whole[:1000])
    user.press("Ctrl+R")
    assert "cut short" in user.banner("error") and user.banner("disk")
    model.write_bytes(whole)
    user.click(user.button("Reload"))
    user.export(tmp_path / "out.tflite")
    assert (tmp_path / "out.tflite").stat().st_size < 0.7 * len(whole)


def test_an_export_onto_the_open_recipe_is_refused(user, classifier, tmp_path):
    (tmp_path / "kept.toml").write_text('format = 1\nmode = "float16"')
    user.drop(classifier[0], tmp_path / "kept.toml")
    user.export(tmp_path / "kept.toml")
    assert "would overwrite kept.toml" in user.banner("error")


def test_a_job_that_comes_after_the_end_is_dropped(user):
    worker = Worker(user.window, pytest.fail)
    worker.shut_down()
    worker.submit("Late", pytest.fail, pytest.fail)
    assert not worker.busy
