"""The command that opens the window, run as a user runs it."""

import os
import subprocess
import sys

import pytest
from PIL import Image

from quantlens_gui import startup

_DISPLAY_VARIABLES = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM", "XDG_SESSION_TYPE")


def quantlens(home, *arguments, before=""):
    env = {key: value for key, value in os.environ.items() if key not in _DISPLAY_VARIABLES}
    env |= {"XDG_CONFIG_HOME": str(home / "config"), "XDG_RUNTIME_DIR": str(home)}
    script = f"{before}\nfrom quantlens_gui.launch import main; main()"
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)


def test_a_screenshot_needs_no_display_and_leaves_no_settings(tmp_path, classifier):
    model, data = classifier
    done = quantlens(tmp_path, model, "--data", data, "--screenshot", tmp_path / "w.png")
    assert (done.returncode, done.stderr) == (0, "")
    with Image.open(tmp_path / "w.png") as picture:
        assert picture.size == (1440, 900)
        colours = {colour for _, colour in picture.convert("RGB").getcolors(1 << 20)}
    assert (0x5E, 0x95, 0xDD) in colours  # The bars of a quantized tensor.
    assert not (tmp_path / "config").exists()


def test_a_screenshot_of_a_bad_file_fails_with_its_message(tmp_path):
    (tmp_path / "empty.tflite").touch()
    done = quantlens(tmp_path, tmp_path / "empty.tflite", "--screenshot", tmp_path / "w.png")
    assert done.returncode == 2
    assert "empty.tflite is empty" in done.stderr and "Traceback" not in done.stderr
    assert not (tmp_path / "w.png").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_no_display_is_a_message_and_not_an_abort(tmp_path):
    done = quantlens(tmp_path, "--example")
    assert done.returncode == 1
    assert "There is no display" in done.stderr and "--screenshot" in done.stderr
    assert "xcb-cursor" not in done.stderr


def test_a_library_that_qt_lacks_is_named_with_its_package(tmp_path):
    refuse_qt = (
        "import sys\n"
        "class Refuser:\n"
        "    def find_spec(self, name, *rest):\n"
        "        if name == 'PySide6':\n"
        "            raise ImportError('libEGL.so.1: cannot open shared object file')\n"
        "sys.meta_path.insert(0, Refuser())"
    )
    done = quantlens(tmp_path, "--example", before=refuse_qt)
    assert done.returncode == 1
    assert "sudo apt-get install libegl1" in done.stderr and "Traceback" not in done.stderr


def test_one_command_installs_all_that_is_missing(monkeypatch):
    absent = ("libGL.so.1", "libdbus-1.so.3", "libxcb-cursor.so.0")
    monkeypatch.setattr(startup, "_load_error", lambda name: name in absent)
    message = startup.missing_libraries("libGL.so.1: cannot open shared object file")
    assert "sudo apt-get install libgl1 libdbus-1-3 libxcb-cursor0\n" in message
