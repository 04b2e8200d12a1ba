"""Running a dataset through a graph, in the child process."""

from collections.abc import Set

from quantlens.data import Samples
from quantlens.graph import Graph, TensorId
from quantlens.graph.encoding import NUMPY_TYPES
from quantlens.measure.program import Program, compile_program
from quantlens.measure.stepper import Stepper
from quantlens.recipe import Settings
from quantlens.runtime import Child, Scratch, on_first_that_runs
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
    graph: Graph,
    wanted: Set[TensorId],
    dataset: Samples,
    settings: Settings,
    task: Task,
) -> dict[TensorId, TensorStats]:
    """A tensor that no sample reaches is missing from the result."""
    task.report("Measuring", 0, len(dataset))
    with Scratch(task) as scratch:
        program, streaming = compile_program(graph, wanted, scratch), Streaming.of(graph, settings)
        return on_first_that_runs(lambda kernels: _run(program, streaming, kernels, dataset, task))


def _run(
    program: Program,
    streaming: Streaming,
    kernels: str,
    dataset: Samples,
    task: Task,
) -> dict[TensorId, TensorStats]:
    with Child(task) as child:
        child.create(Stepper, program, streaming, kernels)
        for done, sample in enumerate(dataset, start=1):
            child.call("run", sample.entry, sample.inputs)
            task.report("Measuring", done, len(dataset))
        stats: dict[TensorId, TensorStats] = child.call("finish")
    return stats
