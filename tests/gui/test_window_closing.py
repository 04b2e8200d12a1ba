"""Closing, or opening another model, while the window works."""

import threading

import pytest
from PySide6.QtWidgets import QApplication, QMessageBox

from quantlens._util.errors import JobError
from quantlens.runtime import process
from quantlens.workspace.export import save
from quantlens_gui.state import jobs
from support.bad_days import leftovers

ANSWERS = QMessageBox.StandardButton


@pytest.fixture
def answer(monkeypatch):
    """Sets the answers to the next questions."""

    def will_give(*answers):
        left = list(answers)
        monkeypatch.setattr(QMessageBox, "exec", lambda _: left.pop(0))

    return will_give


@pytest.fixture
def held_export(user, classifier, tmp_path, monkeypatch, qtbot):
    """An export over an earlier file. It stops short of its end until the event is set."""
    reached, go_on = threading.Event(), threading.Event()
    check_export = save.check_export

    def held(snapshot, bound, written, runner):
        reached.set()
        while not go_on.wait(0.01):
            runner.progress.raise_if_cancelled()
        if (tmp_path / "fail").exists():
            raise JobError("It fails.")
        return check_export(snapshot, bound, written, runner)

    monkeypatch.setattr(save, "check_export", held)
    (tmp_path / "out.tflite").write_bytes(b"earlier")
    user.drop(classifier[0])
    user.pick(user.window.header.mode, "float16")
    user.press("Ctrl+E")
    user.will_choose(tmp_path / "out.tflite")
    user.window.exporter.dialog.beside.click()
    user.window.exporter.dialog.save.click()
    qtbot.waitUntil(reached.is_set, timeout=60_000)
    return go_on


def is_exported(folder):
    return (folder / "out.tflite").read_bytes()[4:8] == b"TFL3"


def test_an_export_goes_on_when_another_model_opens(
    user, held_export, peephole, answer, tmp_path, qtbot
):
    answer(ANSWERS.Discard)
    with qtbot.waitSignal(user.document.opened, timeout=60_000):
        user.drop(peephole[0], wait=False)
    held_export.set()
    user.wait()
    assert is_exported(tmp_path) and "Wrote out.tflite" in user.banner("export")
    assert user.document.sources.recipe is None  # That recipe is the other model's.
    user.click(user.button("Copy command"))
    assert "classifier.tflite" in QApplication.clipboard().text()


def test_an_export_that_esc_cancels_says_so(user, held_export, tmp_path):
    user.press("Esc")
    assert "cancelled" in user.banner("export") and not is_exported(tmp_path)


@pytest.mark.parametrize("fails", [False, True])
def test_closing_can_wait_for_an_export_and_stays_if_it_fails(
    user, held_export, answer, tmp_path, fails
):
    answer(ANSWERS.Yes)
    assert not user.window.close()
    if fails:
        (tmp_path / "fail").touch()
    held_export.set()
    user.wait()
    assert is_exported(tmp_path) != fails and user.window.isVisible() == fails


def test_closing_can_give_an_export_up_and_keeps_the_earlier_file(
    user, held_export, answer, tmp_path
):
    answer(ANSWERS.Cancel, ANSWERS.No, ANSWERS.Discard)
    assert not user.window.close() and user.document.scheduler.is_writing
    assert user.window.close()
    assert (tmp_path / "out.tflite").read_bytes() == b"earlier" and not leftovers(tmp_path)


@pytest.mark.parametrize(
    "job", ["Measuring", "Refining", "Judging the result", "Timing", "Measuring each layer"]
)
def test_closing_during_any_job_saves_the_tuning_and_leaves_no_process(
    user, classifier, answer, tmp_path, monkeypatch, qtbot, job
):
    children, start = [], process.subprocess.Popen
    monkeypatch.setattr(
        process.subprocess, "Popen", lambda *a, **k: children.append(start(*a, **k)) or children[-1]
    )
    reached, report = threading.Event(), jobs._Run.report

    def held(run, *status):
        while run.job.title == job and any(child.poll() is None for child in children):
            reached.set()
            run.raise_if_cancelled()
        report(run, *status)

    monkeypatch.setattr(jobs._Run, "report", held)
    user.drop(classifier[0])
    user.document.set("weight_bits", 4)
    user.document.evaluation.want_layers(user, True)
    user.drop(classifier[1], wait=False)
    qtbot.waitUntil(reached.is_set, timeout=120_000)
    answer(ANSWERS.Save)
    user.will_choose(tmp_path / "kept.toml")
    assert user.window.close()
    assert all(child.poll() is not None for child in children)
    assert "weight_bits = 4" in (tmp_path / "kept.toml").read_text()
    assert user.window.store.recall(classifier[0])[0].data == classifier[1]
