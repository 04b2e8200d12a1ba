"""An object that lives in a child process, so that a crash there becomes an error here."""

import gc
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self

from quantlens._util.errors import Cancelled, JobError, TimedOut
from quantlens._util.progress import Progress
from quantlens.runtime import pool
from quantlens.runtime.process import Process

_POLL_SECONDS = 0.05
_LONGEST_POLL_SECONDS = 1.0  # Any more was spent suspended, by Ctrl-Z or a closed lid.
_ONE_RUN = ("run", "run_call")


class RuntimeFailure(JobError):
    """LiteRT refused a model, failed while running it, or crashed."""


class Child:
    """Requests are served in order, and only `receive` and `call` wait.

    A method named `run` or `run_call` is one run of a model, and is held to the timeout. Any
    failure ends the process and drops the replies that it owes; the next `create` starts another.
    """

    def __init__(self, progress: Progress, threads: int | None = None) -> None:
        """`threads` limits NumPy's, for children that work side by side."""
        self._progress, self._threads = progress, threads
        self._process: Process | None = None
        self._owed: deque[str | None] = deque()  # The methods sent, with None for a `create`.

    def __enter__(self) -> Self:
        self._started()  # It loads its modules while the caller prepares the work.
        return self

    def __exit__(self, *exception: object) -> None:
        try:
            if self._process and pool.is_reusing() and not self._owed and not any(exception):
                # Replacing its object makes it let go of that one's memory and files.
                self.create(gc.collect)
                with suppress(RuntimeFailure, Cancelled):
                    self._result(timed=False)
                    pool.give_back(self._process)
                    self._process = None
        finally:
            self._stop()

    def create(self, factory: Callable[..., object], *arguments: Any) -> None:
        """Make the object whose methods are then called. If that fails, `receive` says so."""
        self._started().write((factory, arguments))
        self._owed.append(None)

    def send(self, method: str, *arguments: Any) -> None:
        """The arguments are copied at once and kept until the child's turn, so stay few ahead."""
        self._started().write((method, arguments))
        self._owed.append(method)

    def receive(self) -> Any:
        """The result of the oldest `send` that has not been received."""
        try:
            while (method := self._owed.popleft()) is None:
                self._result(timed=False)
            return self._result(timed=method in _ONE_RUN)
        except BaseException:
            self._stop()
            raise

    def call(self, method: str, *arguments: Any) -> Any:
        assert not any(self._owed), "An earlier reply has not been received."
        self.send(method, *arguments)
        return self.receive()

    def release(self) -> None:
        """End the process, which is the only sure way to get its memory back."""
        self._stop()

    def _result(self, timed: bool) -> Any:
        process, timeout = self._started(), self._progress.timeout
        waited, reply = 0.0, None
        while reply is None:
            self._progress.raise_if_cancelled()
            if timed and 0 < timeout <= waited:
                raise TimedOut(
                    f"One run of the model took over {timeout:g} s, so it was stopped. A WHILE "
                    "loop in it may never end on these inputs. If the model is only slow, allow "
                    "longer with --timeout SECONDS, or Session(timeout=SECONDS); 0 is no limit."
                )
            start, reply = time.monotonic(), process.read(_POLL_SECONDS)
            waited += min(time.monotonic() - start, _LONGEST_POLL_SECONDS)
        succeeded, result = reply
        if not succeeded:
            raise RuntimeFailure(result)
        return result

    def _started(self) -> Process:
        self._process = self._process or pool.take(self._threads)
        return self._process

    def _stop(self) -> None:
        process, self._process = self._process, None
        self._owed.clear()
        if process:
            process.end()
