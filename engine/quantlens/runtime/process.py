"""The process behind a `Child`. A thread serves each pipe, so a full one blocks no caller."""

import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from typing import IO, Any

from quantlens._util.errors import JobError
from quantlens._util.temporary import parents_in_use

Reply = tuple[bool, Any]  # Whether the request succeeded; then its result, or what went wrong.
_THREAD_LIMITS = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


class Process:
    def __init__(self, threads: int | None) -> None:
        self.threads = threads
        variables = {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
        if threads:
            variables |= dict.fromkeys(_THREAD_LIMITS, str(threads))
        try:
            # Not multiprocessing, which would run the user's script again. -P keeps files in the
            # working folder from shadowing modules, and the path is ours so that imports agree.
            self._popen = subprocess.Popen(
                [sys.executable, "-P", "-m", "quantlens.runtime.worker"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=os.environ | variables,
                # Out of Ctrl-C's reach, which is ours to handle: on POSIX, and on Windows.
                process_group=0,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
        except OSError as error:
            raise JobError(f"Cannot start a process to run the model: {error}.") from error
        self._requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._replies: queue.SimpleQueue[Reply] = queue.SimpleQueue()
        self._last_line = ""
        self._writer, self._logger, self._reader = servers = (
            threading.Thread(target=self._feed, args=[self._popen.stdin], daemon=True),
            threading.Thread(target=self._log, args=[self._popen.stderr], daemon=True),
            threading.Thread(target=self._listen, args=[self._popen.stdout], daemon=True),
        )
        for thread in servers:
            thread.start()

    @property
    def is_alive(self) -> bool:
        return self._reader.is_alive()

    def write(self, request: object) -> None:
        self._requests.put(pickle.dumps(request, pickle.HIGHEST_PROTOCOL))

    def begin_job(self) -> None:
        """Forget the last job's log, and name the folders to tidy if the parent is killed."""
        self._last_line = ""
        self.write(parents_in_use())

    def read(self, seconds: float) -> Reply | None:
        """The next reply, if it comes in time. The last one says how the process ended."""
        with suppress(queue.Empty):
            return self._replies.get(timeout=seconds)
        return None

    def end(self) -> None:
        """Returns once the process has let go of its files."""
        self._popen.kill()
        self._requests.put(b"")
        self._writer.join()
        self._reader.join()

    def _feed(self, pipe: IO[bytes]) -> None:
        with suppress(OSError), pipe:  # If the process is gone, the last reply says so.
            while request := self._requests.get():
                pipe.write(request)
                pipe.flush()

    def _log(self, pipe: IO[bytes]) -> None:
        with pipe:
            for line in pipe:
                if line.strip() and not line.startswith(b"INFO:"):
                    self._last_line = line.strip().decode(errors="replace")

    def _listen(self, pipe: IO[bytes]) -> None:
        try:
            with suppress(EOFError, pickle.UnpicklingError), pipe:
                while True:
                    self._replies.put(pickle.load(pipe))
        except Exception as error:  # Such as no memory for the reply. Someone is waiting for it.
            self._replies.put((False, f"its reply cannot be read: {error!r}"))
        status = self._popen.wait()
        self._logger.join()
        how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        said = f": {self._last_line}" if self._last_line else ""
        self._replies.put((False, f"LiteRT crashed ({how}){said}"))
