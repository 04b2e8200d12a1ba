"""run.py, with the programs that it starts replaced by a list of their names."""

import runpy
import shutil
import sys
from pathlib import Path

import pytest


class Clone:
    def __init__(self, folder, monkeypatch):
        self.folder = folder
        self.failing = None
        self._monkeypatch = monkeypatch
        monkeypatch.setattr("subprocess.call", self._call)
        monkeypatch.setattr("os.execv", lambda _, command: sys.exit(self._call(command)))

    def run(self, *arguments):
        """The exit status or message. `started` then names each program or module."""
        self.started = []
        self._monkeypatch.setattr("sys.argv", ["run.py", *arguments])
        with pytest.raises(SystemExit) as exit:
            runpy.run_path(str(self.folder / "run.py"), run_name="__main__")
        return exit.value.code

    def _call(self, command, **options):
        name = command[2] if command[1:2] == ("-m",) else Path(command[0]).name
        self.started.append(name)
        self.last_command = command
        if name == "venv":
            Path(command[-1]).mkdir(exist_ok=True)
        return int(name == self.failing)


@pytest.fixture
def clone(pytestconfig, tmp_path, monkeypatch):
    folder = tmp_path / "a clone"
    folder.mkdir()
    for name in ("run.py", "pyproject.toml"):
        shutil.copy(pytestconfig.rootpath / name, folder)
    monkeypatch.chdir(tmp_path)
    return Clone(folder, monkeypatch)


def test_it_installs_once_and_hands_its_arguments_on(clone, tmp_path, capsys):
    assert clone.run("inspect", "my model.tflite") == 0
    assert clone.started == ["venv", "pip", "quantlens"]
    assert clone.last_command[1:] == ("inspect", "my model.tflite")
    assert Path.cwd() == tmp_path
    assert capsys.readouterr().out == ""

    clone.failing = "pytest"
    assert clone.run("test", "-x") == 1
    assert clone.started == ["pytest"]
    assert clone.last_command[-1] == "-x"


def test_it_installs_again_after_the_project_changes_or_moves(clone):
    clone.run()
    (clone.folder / "pyproject.toml").write_text("# Other dependencies.")
    clone.run()
    assert clone.started == ["pip", "quantlens"]
    clone.folder = clone.folder.rename(clone.folder.with_name("moved"))
    clone.run()
    assert clone.started == ["pip", "quantlens"]


def test_a_failed_install_is_tried_again(clone):
    clone.failing = "pip"
    assert "could not be installed" in clone.run()
    assert clone.started == ["venv", "pip"]
    clone.failing = None
    clone.run()
    assert clone.started == ["venv", "pip", "quantlens"]


def test_an_old_python_is_named(clone, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("sys.version_info", (3, 10, 13))
        assert "needs Python 3.11 or later" in clone.run()
    assert clone.started == []


def test_the_package_that_holds_ensurepip_is_named(clone, monkeypatch):
    monkeypatch.setitem(sys.modules, "ensurepip", None)
    assert f"apt-get install python3.{sys.version_info.minor}-venv" in clone.run()
    assert clone.started == []
