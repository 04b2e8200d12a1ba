"""Timing a whole command, and watching its memory."""

import subprocess
import sys
import sysconfig
import tempfile
import time
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

import psutil

QUANTLENS = Path(sysconfig.get_path("scripts"), "quantlens")

_POLL_SECONDS = 0.02
_POLLS_A_SEARCH = 10  # Finding children reads every process, which would slow what is timed.


class Run(NamedTuple):
    """Memory is the most that the process and its children held together."""

    seconds: float
    peak_bytes: int
    private_bytes: int  # Without mapped files, which the system can drop at any time.
    output: str


def run(*command: object) -> Run:
    words = list(map(str, command))
    started, peak, private = time.perf_counter(), 0, 0
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(words, stdout=output, stderr=log)
        watched = psutil.Process(process.pid)
        family, polls = [watched], count()
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                if next(polls) % _POLLS_A_SEARCH == 0:
                    family = [watched, *watched.children(recursive=True)]
                held = [each.memory_info() for each in family]
                peak = max(peak, sum(each.rss for each in held))
                private = max(private, sum(each.rss - getattr(each, "shared", 0) for each in held))
            time.sleep(_POLL_SECONDS)
        seconds = time.perf_counter() - started
        output.seek(0)
        log.seek(0)
        if process.returncode:
            sys.exit(f"{' '.join(words)} failed:\n{log.read()}")
        return Run(seconds, peak, private, output.read())
