"""Running models on LiteRT, always in a child process: it aborts on some of them."""

from quantlens.runtime.child import Child, RuntimeFailure
from quantlens.runtime.outputs import KERNEL_SETS, Outputs, on_first_that_runs, run_samples
from quantlens.runtime.scratch import Scratch

__all__ = [
    "KERNEL_SETS",
    "Child",
    "Outputs",
    "RuntimeFailure",
    "Scratch",
    "on_first_that_runs",
    "run_samples",
]
