"""Finding where a NaN or an infinity first arose, once the statistics have shown one."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from quantlens.data import Samples
from quantlens.graph import Array, Graph, TensorId
from quantlens.measure.program import Program, compile_program
from quantlens.measure.stepper import Stepper
from quantlens.recipe import Settings
from quantlens.runtime import Child, Scratch, on_first_that_runs
from quantlens.runtime.model import Streaming
from quantlens.stats import Stats
from quantlens.task import Task


class NotFinite(NamedTuple):
    is_nan: bool  # Otherwise an infinity, which a mask may hold by design.
    message: str


def find_not_finite(
    graph: Graph, stats: Stats, samples: Samples, settings: Settings, task: Task
) -> NotFinite | None:
    """A second run, so that sound data does not pay for checking each tensor of each sample."""
    with_nan = {id for id, each in stats.items() if each.nans}
    suspects = with_nan or {id for id, each in stats.items() if math.isinf(each.range.magnitude)}
    if not suspects:
        return None

    def search(kernels: str) -> NotFinite | None:
        child.create(_Finder, program, streaming, kernels, np.isnan if with_nan else np.isinf)
        for done, sample in enumerate(samples):
            task.report("Looking for NaN", done, len(samples))
            child.call("run", sample.entry, sample.inputs)
            if id := child.call("first"):
                return NotFinite(bool(with_nan), _told(graph, id, sample.name, bool(with_nan)))
        return None

    with Scratch(task) as scratch, Child(task) as child:
        program = compile_program(graph, suspects, scratch)
        streaming = Streaming.of(graph, settings)
        return on_first_that_runs(search)


def _told(graph: Graph, id: TensorId, sample: str, is_nan: bool) -> str:
    writer = graph.writers.get(id) or graph.inner_owners.get(id)
    where = f"{graph.tensors[id].name or id!r}" + (f", from {writer.label}" if writer else "")
    return (
        f"{sample} gives {'NaN' if is_nan else 'an infinity'}, first in {where}. No scale covers "
        "that, so the operators around such tensors stay float. Mend or remove the sample, or "
        "give those tensors a range by a rule."
    )


class _Finder(Stepper):
    def __init__(
        self, program: Program, streaming: Streaming, kernels: str, test: Callable[[Array], Array]
    ) -> None:
        super().__init__(program, streaming, kernels)
        self._test = test
        self._first: TensorId | None = None

    def first(self) -> TensorId | None:
        return self._first

    def _record(self, id: TensorId, value: Array) -> None:
        if not self._first and id in self._program.wanted and self._test(value).any():
            self._first = id
