"""Progress and cancellation for slow work."""

import copy
import gc
import threading
from collections.abc import Callable

from quantlens._util.errors import Cancelled

ProgressListener = Callable[[str, int, int], None]

TIMEOUT = 60.0


def collect_garbage_rarely() -> None:
    """For a process of our own. A large model is a million objects with no cycles, which the
    default thresholds would scan again and again."""
    gc.set_threshold(100_000, 50, 100)


class Progress:
    """Handed to slow work, which reports through it and stops when it is cancelled."""

    def __init__(self, listener: ProgressListener | None = None, timeout: float = TIMEOUT) -> None:
        self.timeout = timeout  # Seconds for one run of a model, or 0 for no limit.
        self._listener = listener
        self._cancelled = threading.Event()

    def silenced(self) -> "Progress":
        """For many small steps, which would hide the progress of the whole. It cancels alike."""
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
