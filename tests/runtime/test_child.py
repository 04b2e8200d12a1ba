"""The child process: order, big arrays, failures and the limit on a run."""

import os
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from quantlens._util.errors import TimedOut
from quantlens._util.progress import Progress
from quantlens.runtime import Child, RuntimeFailure
from quantlens.runtime.pool import reusing_processes
from support.served import Served


def test_big_requests_sent_ahead_are_answered_in_order():
    with Child(Progress()) as child:
        child.create(Served)
        array = np.zeros(1 << 20, np.float32)  # Far more than a pipe holds, in both directions.
        for number in range(5):
            array[:] = number
            child.send("run", np.negative, array)
        assert [child.receive().mean() for _ in range(5)] == [0, -1, -2, -3, -4]


@pytest.mark.parametrize(
    ("failure", "message"), [((os.abort,), "crashed"), ((int, "x"), "invalid literal")]
)
def test_a_failure_drops_what_is_owed_and_the_child_serves_again(failure, message):
    with Child(Progress()) as child:
        child.create(Served)
        child.send("run", *failure)
        child.send("run", str, "dropped")
        with pytest.raises(RuntimeFailure, match=message):
            child.receive()
        child.create(Served)
        assert child.call("run", str, "next") == "next"


def test_only_a_run_is_held_to_the_timeout():
    with Child(Progress(timeout=0.05)) as child:
        child.create(Served)
        child.call("work", time.sleep, 0.2)
        with pytest.raises(TimedOut, match=r"over 0\.05 s.*WHILE.*--timeout"):
            child.call("run", time.sleep, 1000)


def pid_of_a_child():
    with Child(Progress()) as child:
        child.create(Served)
        return child.call("run", os.getpid)


def is_running(pid):
    return Path(f"/proc/{pid}").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="It looks in /proc.")
def test_a_process_is_reused_only_within_a_block_and_only_while_sound(own_child_processes):
    assert not is_running(pid_of_a_child())
    with reusing_processes():
        first = pid_of_a_child()
        assert pid_of_a_child() == first
        with pytest.raises(KeyError), Child(Progress()):
            raise KeyError
        assert not is_running(first)
        second = pid_of_a_child()
        assert is_running(second)
    assert not is_running(second)


def test_an_idle_process_has_let_go_of_its_object(tmp_path):
    with reusing_processes():
        with Child(Progress()) as child:
            child.create(open, tmp_path / "log", "w")
            child.call("write", "buffered")
            assert not (tmp_path / "log").read_text()
        assert (tmp_path / "log").read_text() == "buffered"
