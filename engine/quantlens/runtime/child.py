"""An object that lives in a child process, so that a crash there becomes an error here."""

import os
import pickle
import queue
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any, Self, cast

from quantlens.errors import JobError
from quantlens.task import Task

_POLL_SECONDS = 0.05
_ENDED = object()


class RuntimeFailure(JobError):
    """LiteRT refused a model, failed while running it, or crashed."""


class Child:
    def __init__(self, task: Task) -> None:
        self._task = task
        self._log = tempfile.TemporaryFile()  # noqa: SIM115  Closed with the child.
        # Not multiprocessing, which would run the user's script again. -P keeps files in the
        # working folder from shadowing modules, and the path is ours so that imports agree.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "quantlens.runtime.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
        )
        self._requests = cast(IO[bytes], self._process.stdin)
        self._replies: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._process.kill()
        self._process.wait()
        self._listener.join()
        with suppress(OSError):
            self._requests.close()
        self._log.close()

    def create(self, factory: Callable[..., object], *arguments: Any) -> None:
        """Make the object whose methods `call` then calls."""
        self._request(factory, arguments)

    def call(self, method: str, *arguments: Any) -> Any:
        return self._request(method, arguments)

    def _request(self, target: object, arguments: tuple[Any, ...]) -> Any:
        with suppress(OSError):  # If the child is gone, the listener says so.
            pickle.dump((target, arguments), self._requests, pickle.HIGHEST_PROTOCOL)
            self._requests.flush()
        while True:
            self._task.raise_if_cancelled()
            with suppress(queue.Empty):
                reply = self._replies.get(timeout=_POLL_SECONDS)
                break
        if reply is _ENDED:
            self._replies.put(_ENDED)
            raise RuntimeFailure(self._last_words())
        succeeded, result = reply
        if not succeeded:
            raise RuntimeFailure(result)
        return result

    def _listen(self) -> None:
        with cast(IO[bytes], self._process.stdout) as replies:
            with suppress(EOFError, pickle.UnpicklingError):
                while True:
                    self._replies.put(pickle.load(replies))
            self._replies.put(_ENDED)

    def _last_words(self) -> str:
        status = self._process.wait()
        how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        self._log.seek(0)
        lines = self._log.read().decode(errors="replace").splitlines()
        said = [line for line in lines if line.strip() and not line.startswith("INFO:")]
        return f"LiteRT crashed ({how})" + (f": {said[-1]}" if said else "")
