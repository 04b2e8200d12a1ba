"""The child process: order, big arrays, failures and the limit on a run."""

import os
import time

import numpy as np
import pytest

from quantlens._util.errors import TimedOut
from quantlens._util.progress import Progress
from quantlens.runtime import Child, RuntimeFailure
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
