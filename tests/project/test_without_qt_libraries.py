"""The test settings, tried on a small suite while a library that Qt needs is unusable."""

import os
import shutil
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it relies on Linux's loader")


@pytest.fixture
def run_suite(pytestconfig, tmp_path):
    (tmp_path / "tests/gui").mkdir(parents=True)
    (tmp_path / "tests/project").mkdir()
    for name in ("pyproject.toml", "tests/conftest.py", "tests/project/test_qt_loads.py"):
        shutil.copy(pytestconfig.rootpath / name, tmp_path / name)
    (tmp_path / "tests/gui/conftest.py").write_text("import PySide6.QtWidgets")
    (tmp_path / "tests/test_engine.py").write_text(
        "def test_import():\n    from quantlens import Session"
    )
    (tmp_path / "libEGL.so.1").touch()  # The loader finds this one first, and gives up.

    def run(ci):
        environment = {**os.environ, "LD_LIBRARY_PATH": str(tmp_path), "CI": ci}
        command = [sys.executable, "-m", "pytest"]
        return subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )

    return run


@pytest.mark.parametrize(
    ("ci", "status", "outcome"), [("", 0, "1 passed, 1 skipped"), ("true", 1, "1 passed, 1 error")]
)
def test_the_engine_is_tested_and_the_library_is_named(run_suite, ci, status, outcome):
    result = run_suite(ci)
    assert result.returncode == status
    assert outcome in result.stdout
    for words in ("tests/gui did not run", "libEGL.so.1", "sudo apt-get install libegl1"):
        assert words in result.stdout
