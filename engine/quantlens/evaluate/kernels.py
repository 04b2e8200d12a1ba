"""Choosing the kernels to measure on."""

from collections.abc import Callable
from typing import TypeVar

from quantlens.runtime import KERNEL_SETS, RuntimeFailure

T = TypeVar("T")


def on_first_that_runs(work: Callable[[str], T]) -> T:
    """XNNPACK is the runtime's default, but it refuses some sound models."""
    failures = []
    for kernels in KERNEL_SETS:
        try:
            return work(kernels)
        except RuntimeFailure as failure:
            failures.append(failure)
    raise failures[0]
