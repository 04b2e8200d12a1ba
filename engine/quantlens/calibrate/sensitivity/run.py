"""Measuring every tensor's sensitivity, shared out among child processes."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from itertools import count as counter
from itertools import islice

from quantlens._util.progress import Progress
from quantlens.calibrate.gradients import compile_tape
from quantlens.calibrate.run import processes_worth, share_out
from quantlens.calibrate.sensitivity.gather import Gatherer, Objective, Sums
from quantlens.calibrate.sensitivity.values import Sensitivities
from quantlens.data import Samples, spread
from quantlens.graph import Graph, TensorId
from quantlens.recipe import Settings
from quantlens.recipe.feedback import is_stream
from quantlens.runtime import Child, Scratch, on_first_that_runs
from quantlens.runtime.model import Streaming

# The samples are as many as hold about this many values in all, within these bounds.
_VALUES, _LEAST_SAMPLES, _MOST_SAMPLES = 1 << 29, 48, 256
_LEAST_PASSAGES = 12
_MOST_FRAMES, _WINDOW = 1024, 32  # Gradients follow a stream's state back through one window.


def measure_sensitivity(
    graph: Graph,
    objectives: Mapping[int, Objective],
    samples: Samples,
    settings: Settings,
    progress: Progress,
) -> Sensitivities:
    streams = is_stream(graph, settings)
    values = max(sum(each.size for each in graph.tensors.values() if not each.data), 1)
    are_passages = bool(len(samples) and samples[0].passage)
    least = _LEAST_PASSAGES if are_passages else _LEAST_SAMPLES
    most = _MOST_FRAMES if streams else min(max(_VALUES // values, least), _MOST_SAMPLES)
    count, window = min(most, len(samples)), _WINDOW if streams else 1
    with Scratch(progress) as scratch, ExitStack() as stack:
        processes = 1 if streams or are_passages else processes_worth(graph, count)
        children = [stack.enter_context(Child(progress, threads=1)) for _ in range(processes)]
        program, streaming = compile_tape(graph, scratch), Streaming.of(graph, settings)

        def requests() -> Iterator[tuple[object, ...]]:
            """Gradients flow back through all the calls of a passage."""
            picked, seeds = islice(samples, count) if streams else spread(samples, count), counter()
            for done, sample in enumerate(picked, start=1):
                calls, ends_window = sample.shortened().calls, done % window == 0 or done == count
                for call in calls:
                    yield next(seeds), call.entry, call.inputs, ends_window and call is calls[-1]

        def run(kernels: str) -> list[dict[TensorId, Sums]]:
            total = sum(1 for _ in requests()) if are_passages else count
            with ExitStack() as running:  # If one fails, the others' replies are void too.
                for child in map(running.enter_context, children):
                    child.create(Gatherer, program, objectives, streaming, kernels)
                return share_out(requests(), total, children, progress, "Measuring sensitivity")

        whole, *parts = on_first_that_runs(run)
    for part in parts:
        for id, sums in part.items():
            if whole.setdefault(id, sums) is not sums:
                whole[id].merge(sums)
    tensors = {id: sums.result(count) for id, sums in whole.items()}
    return Sensitivities(tensors, count, tuple(program.without_rule))
