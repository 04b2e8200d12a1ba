import gc

import numpy as np
import pytest
from PySide6.QtCore import QEvent
from PySide6.QtWidgets import QApplication
from window_user import User

from quantlens_gui.state.store import Store
from quantlens_gui.window import Window
from support import models


@pytest.fixture
def new_user(qtbot, tmp_path, monkeypatch):
    """Makes windows whose settings live in the test's own folder."""
    users = []
    gc.disable()  # As the real window does: on a job's thread, a collection may destroy a widget.

    def make():
        window = Window(Store(tmp_path / "settings"))
        window.resize(Window.SIZE)
        with qtbot.waitActive(window):
            window.show()
            window.activateWindow()
        users.append(User(window, monkeypatch))
        return users[-1]

    yield make
    for user in users:
        user.window.document.shut_down()
        user.window.store.close()
        user.window.deleteLater()
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    gc.collect()
    gc.enable()
    assert [bug for user in users for bug in user.bugs] == []


@pytest.fixture
def user(new_user):
    return new_user()


def _saved(make, tmp_path):
    model, samples = make(tmp_path / f"{make.__name__}.tflite")
    np.savez(model.with_suffix(".npz"), **samples)
    return model, model.with_suffix(".npz")


@pytest.fixture
def classifier(tmp_path):
    return _saved(models.classifier, tmp_path)


@pytest.fixture
def peephole(tmp_path):
    return _saved(models.peephole_lstm, tmp_path)
