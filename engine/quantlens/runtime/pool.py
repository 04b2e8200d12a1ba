"""Keeping idle child processes for the next step of a job, since each loads NumPy and LiteRT."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from quantlens.runtime.process import Process

_MOST_IDLE = 2  # One runs the candidates while another fits weights.


class _Pool(threading.local):
    idle: list[Process] | None = None  # None where processes are not kept.


_pool = _Pool()


@contextmanager
def reusing_processes() -> Iterator[None]:
    """On this thread, a finished `Child` leaves its process to the next. All end with the block."""
    if is_reusing():  # The outer block ends them.
        yield
        return
    idle: list[Process] = []
    _pool.idle = idle
    try:
        yield
    finally:
        _pool.idle = None
        for process in idle:
            process.end()


def is_reusing() -> bool:
    return _pool.idle is not None


def take(threads: int | None) -> Process:
    """An idle process with this limit on its threads, or else a new one."""
    idle = _pool.idle or []
    if fitting := [each for each in idle if each.threads == threads and each.is_alive]:
        process = fitting[-1]
        idle.remove(process)
    else:
        process = Process(threads)
    process.begin_job()
    return process


def give_back(process: Process) -> None:
    assert _pool.idle is not None
    _pool.idle.append(process)
    if len(_pool.idle) > _MOST_IDLE:
        _pool.idle.pop(0).end()
