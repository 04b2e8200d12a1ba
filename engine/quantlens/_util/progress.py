"""Progress and cancellation for slow work."""

import copy
import gc
import threading
from collections.abc import Callable

from quantlens._util.errors import Cancelled

ProgressListener = Callable[[str, int, int], None]

TIMEOUT = 60.0


def collect_garbage_rarely() -> None:
    """Raise the collector's thresholds, in a process of our own. A large model is a million
    objects with no cycles, which the defaults would scan again and again."""
    gc.set_threshold(100_000, 50, 100)


class Progress:
    """Handed to slow work, which reports through it and stops when it is cancelled."""

    def __init__(self, listener: ProgressListener | None = None, timeout: float = TIMEOUT) -> None:
        self.timeout = timeout  # Seconds for one run of a model, or 0 for no limit.
        self._listener = listener
        self._cancelled = threading.Event()

    def silenced(self) -> "Progress":
        """A copy that reports nothing but is cancelled with this one, for many small steps."""
        quiet = copy.copy(self)
        quiet._listener = None
        return quiet

    def cancel(self) -> None:
        """Safe to call from any thread."""
        self._cancelled.set()

    def raise_if_cancelled(self) -> None:
        if self._cancelled.is_set():
            raise Cancelled("Cancelled.")

    def report(self, stage: str, done: int, total: int) -> None:
        self.raise_if_cancelled()
        if self._listener:
            self._listener(stage, done, total)
