"""The one rule for background work, and the queues that it waits in."""

import threading

import pytest
from PySide6.QtCore import QObject

from quantlens_gui.state import jobs
from quantlens_gui.state.jobs import Job, Queue, Scheduler


@pytest.fixture
def gate():
    """Holds a job until it is set."""
    return threading.Event()


@pytest.fixture
def scheduler(qapp, gate):
    owner = QObject()
    scheduler = Scheduler(owner)
    yield scheduler
    gate.set()
    scheduler.shut_down()
    qapp.processEvents()


def test_only_the_newest_run_answers_and_runs_never_overlap(scheduler, gate, qtbot):
    job, events = Job(scheduler, "Testing"), []
    job.start(lambda _: gate.wait() and events.append("first ran"), events.append)
    job.start(lambda _: events.append("second ran"), events.append)
    job.start(lambda _: events.append("third ran") or "third answered", events.append)
    qtbot.wait(20)
    assert job.is_running and not events
    gate.set()
    qtbot.waitUntil(lambda: not scheduler.runs)
    assert events == ["first ran", "third ran", "third answered"]


def test_a_job_waits_only_for_its_own_queue(scheduler, gate, qtbot):
    answers = []
    Job(scheduler, "Exporting", Queue.WORKSPACE).start(lambda _: gate.wait(), answers.append)
    for queue in Queue:
        Job(scheduler, queue.name, queue).start(lambda _, queue=queue: queue, answers.append)
    qtbot.waitUntil(lambda: len(answers) == len(Queue) - 1)
    assert Queue.WORKSPACE not in answers and scheduler.status.stage == "Exporting"
    gate.set()
    qtbot.waitUntil(lambda: not scheduler.runs)
    assert answers[-2:] == [True, Queue.WORKSPACE]


def test_an_error_is_reported_unless_its_run_was_cancelled(scheduler, qtbot):
    job, errors = Job(scheduler, "Testing"), []
    scheduler.failed.connect(errors.append)
    job.start(lambda _: 1 / 0, pytest.fail)
    job.start(lambda _: {}["key"], pytest.fail)
    qtbot.waitUntil(lambda: not scheduler.runs)
    assert list(map(type, errors)) == [KeyError]


def test_work_yields_until_the_event_loop_comes_round(scheduler, qtbot, monkeypatch):
    monkeypatch.setattr(jobs, "_LONGEST_YIELD_SECONDS", 60)
    order, begun = [], threading.Event()

    def work(task):
        begun.set()
        task.raise_if_cancelled()
        order.append("job")

    Job(scheduler, "Testing").start(work, lambda _: None)
    begun.wait()
    threading.Event().wait(0.05)  # The GIL is free, but no event is handled.
    order.append("window")
    qtbot.waitUntil(lambda: not scheduler.runs)
    assert order == ["window", "job"]


def test_a_job_that_starts_after_the_shutdown_is_dropped(scheduler):
    scheduler.shut_down()
    Job(scheduler, "Late").start(pytest.fail, pytest.fail)
    assert not scheduler.runs


def test_starting_a_job_calls_no_listener_at_once_so_painting_may_do_it(scheduler, qtbot):
    with qtbot.assertNotEmitted(scheduler.changed):
        Job(scheduler, "Testing").start(lambda _: None, lambda _: None)
    with qtbot.waitSignal(scheduler.changed):
        pass
