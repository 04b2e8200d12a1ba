"""Runs garbage collection on the UI thread, from a timer.

Python's own runs on whichever thread happens to allocate. There it may destroy a widget, which
only the UI thread may do; and a full one stops every thread, for a third of a second on a model
of 10,000 operators.
"""

import gc
import sys
import time
from collections.abc import Callable

from PySide6.QtCore import QObject, QTimer

_TICK_MS = 25
_YOUNG_OBJECTS = 5_000
_GROWTH = 1.5  # Of the heap since the last full collection, before another is worth its time.
_IDLE_TICKS = 400
_IDLE_LOAD = 0.1  # Of a core.


class GarbageCollector(QTimer):
    """Young objects are collected as they come, and old ones once the user has paused."""

    def __init__(self, parent: QObject, is_busy: Callable[[], bool]) -> None:
        """A job that waits for a child process uses no CPU here, yet its user is watching."""
        super().__init__(parent, interval=_TICK_MS)
        self._is_busy = is_busy
        self._idle_ticks, self._spent = 0, time.process_time()
        self._blocks = sys.getallocatedblocks()
        self.timeout.connect(self._tick)
        self.start()
        gc.disable()

    def _tick(self) -> None:
        before, self._spent = self._spent, time.process_time()
        is_idle = self._spent - before < _IDLE_LOAD * _TICK_MS / 1000 and not self._is_busy()
        self._idle_ticks = self._idle_ticks + 1 if is_idle else 0
        if self._idle_ticks == _IDLE_TICKS and sys.getallocatedblocks() > _GROWTH * self._blocks:
            gc.collect()
            self._blocks = sys.getallocatedblocks()
        elif gc.get_count()[0] >= _YOUNG_OBJECTS:
            gc.collect(0)
