"""The tests need no display, and the engine's need no system package."""

import os

import pytest
from hypothesis import settings

from quantlens.runtime import pool
from quantlens_gui.startup import missing_libraries

os.environ["QT_QPA_PLATFORM"] = "offscreen"
os.environ["PYTEST_QT_API"] = "pyside6"

settings.register_profile("repeatable", derandomize=True, deadline=None, database=None)
settings.load_profile("repeatable")


def _why_qt_cannot_load():
    try:
        import PySide6.QtTest  # noqa: F401
    except ImportError as error:
        return missing_libraries(str(error))
    return None


# pytest-qt imports Qt as soon as it starts, so pyproject.toml turns it off and it is added here.
QT_PROBLEM = _why_qt_cannot_load()
pytest_plugins = [] if QT_PROBLEM else ["pytestqt.plugin"]
collect_ignore = ["gui"] if QT_PROBLEM else []


@pytest.fixture(scope="session", autouse=True)
def _shared_child_processes():
    """Starting one for every run of a model would take most of the suite's time."""
    with pool.reusing_processes():
        yield


@pytest.fixture
def own_child_processes(monkeypatch):
    """For a test of when child processes start and end: none is kept from another test."""
    monkeypatch.setattr(pool._pool, "idle", None)


@pytest.fixture
def needs_qt():
    """Skips the test where Qt cannot load. In CI that is a failure: nobody reads its skips."""
    if QT_PROBLEM:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up(f"The tests in tests/gui did not run. {QT_PROBLEM}")
