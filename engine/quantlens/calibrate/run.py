"""Running a dataset through a graph, shared out among child processes."""

from collections import deque
from collections.abc import Iterable, Sequence, Set
from contextlib import ExitStack
from functools import partial
from itertools import cycle
from typing import Any

from quantlens._util.progress import Progress
from quantlens.calibrate import TensorStats, merge
from quantlens.calibrate.passages import measure_passages
from quantlens.calibrate.program import compile_program
from quantlens.calibrate.stepper import Stepper
from quantlens.data import Samples
from quantlens.graph import Graph, TensorId
from quantlens.graph.encoding import NUMPY_TYPES
from quantlens.recipe import Settings
from quantlens.recipe.feedback import is_stream
from quantlens.runtime import KERNEL_SETS, Child, Scratch, on_first_that_runs
from quantlens.runtime.model import Streaming, cores

_A_TENSOR = 1_000  # What a tensor costs by itself, as the values that take as long to measure.
_WORTH_PROCESSES = 1 << 18  # The values of a sample that takes about a millisecond.
_MANY_OPERATORS, _SMALL_OPERATOR = 2_000, 10_000
_LEAST_SAMPLES_A_PROCESS = 4
_MOST_VALUES_KEPT = 1 << 28  # By one interpreter, which has to keep every tensor that it computes.
_MOST_VALUES_HELD = 1 << 30  # By all the processes together: each has its own copy of the model.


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
    graph: Graph, wanted: Set[TensorId], samples: Samples, settings: Settings, progress: Progress
) -> dict[TensorId, TensorStats]:
    """A tensor that no sample reaches is missing from the result."""
    progress.report("Measuring", 0, len(samples))
    are_passages = bool(len(samples) and samples[0].passage)
    is_ordered = are_passages or is_stream(graph, settings)
    processes = 1 if is_ordered else processes_worth(graph, len(samples))
    with Scratch(progress) as scratch, ExitStack() as stack:
        children = [stack.enter_context(Child(progress)) for _ in range(processes)]
        program = compile_program(graph, wanted, scratch, _MOST_VALUES_KEPT)
        streaming = Streaming.of(graph, settings)

        def run(kernels: str) -> dict[TensorId, TensorStats]:
            if are_passages:
                start = partial(children[0].create, Stepper, program, streaming, kernels)
                return merge(list(measure_passages(samples, children[0], start, progress)))
            with ExitStack() as running:  # If one fails, the others' replies are void too.
                for child in map(running.enter_context, children):
                    child.create(Stepper, program, streaming, kernels, cores() // processes)
                requests = ((sample.entry, sample.inputs) for sample in samples)
                return merge(share_out(requests, len(samples), children, progress, "Measuring"))

        return on_first_that_runs(run, _quickest_first(graph))


def _quickest_first(graph: Graph) -> Sequence[str]:
    """To keep every tensor, XNNPACK takes time by the square of their number, which small operators
    never earn back. The samples have no say, so that the parts of a data set measure alike."""
    operators, values = len(graph.operators), _values(graph)
    are_many_and_small = operators >= _MANY_OPERATORS and values < _SMALL_OPERATOR * operators
    return KERNEL_SETS[::-1] if are_many_and_small else KERNEL_SETS


def processes_worth(graph: Graph, samples: int) -> int:
    """Threads speed up only the model; processes do the statistics too, but cost more to start."""
    values = _values(graph)
    if values + _A_TENSOR * len(graph.operators) < _WORTH_PROCESSES:
        return 1
    limits = cores(), samples // _LEAST_SAMPLES_A_PROCESS, _MOST_VALUES_HELD // max(values, 1)
    return max(min(limits), 1)


def _values(graph: Graph) -> int:
    return sum(each.size for each in graph.tensors.values())


def share_out(
    requests: Iterable[Sequence[Any]],
    count: int,
    children: Sequence[Child],
    progress: Progress,
    stage: str,
) -> list[Any]:
    """Have the children `run` each request, and return what each gives on `finish`.

    They take turns, so that the result does not depend on which is quicker.
    """
    running: deque[Child] = deque()
    for sent, (request, child) in enumerate(zip(requests, cycle(children)), start=1):
        child.send("run", *request)
        running.append(child)
        # One more waits for each child, so that none idles while the next is read.
        while len(running) > (2 * len(children) if sent < count else 0):
            running.popleft().receive()
            progress.report(stage, sent - len(running), count)
    for child in children:
        child.send("finish")
    return [child.receive() for child in children]
