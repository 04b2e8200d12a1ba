"""Running a dataset through a graph, in the child process."""

from collections.abc import Set

from quantlens.data import Dataset
from quantlens.graph import Graph, TensorId
from quantlens.graph.encoding import NUMPY_TYPES
from quantlens.measure.program import compile_program
from quantlens.measure.stepper import Stepper
from quantlens.recipe import Settings
from quantlens.runtime import Child, Scratch
from quantlens.runtime.model import Streaming
from quantlens.stats import TensorStats
from quantlens.task import Task


def measurable(graph: Graph) -> set[TensorId]:
    """The numeric tensors that a run computes. XNNPACK never fills unpacked constants."""
    return {
        id
        for id, tensor in graph.tensors.items()
        if tensor.dtype in NUMPY_TYPES
        and "complex" not in tensor.dtype
        and not graph.stored_form(id).data
    }


def calibrate(
    graph: Graph, wanted: Set[TensorId], dataset: Dataset, settings: Settings, task: Task
) -> dict[TensorId, TensorStats]:
    """A tensor that no sample reaches is missing from the result."""
    total = len(dataset)
    task.report("Measuring", 0, total)
    with Scratch(task) as scratch, Child(task) as child:
        program = compile_program(graph, wanted, scratch)
        child.create(Stepper, program, Streaming.of(graph, settings))
        for done, sample in enumerate(dataset, start=1):
            child.call("run", sample.entry, sample.inputs)
            task.report("Measuring", done, total)
        stats: dict[TensorId, TensorStats] = child.call("finish")
    return stats
