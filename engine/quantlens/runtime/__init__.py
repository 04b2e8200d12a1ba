"""Running models on LiteRT, always in a child process: it aborts on some of them."""

from quantlens.runtime.child import Child, RuntimeFailure
from quantlens.runtime.outputs import KERNEL_SETS, on_first_that_runs
from quantlens.runtime.scratch import Scratch

__all__ = ["KERNEL_SETS", "Child", "RuntimeFailure", "Scratch", "on_first_that_runs"]
