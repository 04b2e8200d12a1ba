"""Timing two models in turn, on one thread of one child process."""

import statistics
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from quantlens._util.progress import Progress
from quantlens.data import Sample, noise_samples
from quantlens.graph import Array, Graph, Tensor
from quantlens.runtime import Child, Scratch, on_first_that_runs
from quantlens.runtime.model import LoadedModel

THOROUGH, BRIEF = 2.0, 0.06  # Seconds to spend on both models together.
_MOST_ROUNDS = 15


@dataclass(frozen=True)
class Latency:
    reference_ms: float  # The median over the rounds.
    other_ms: float
    spread: tuple[float, float]  # The lower and upper quartiles of the rounds' ratios.
    kernels: str  # XNNPACK, unless it refuses either model.

    @property
    def ratio(self) -> float:
        return self.other_ms / self.reference_ms


def latency(
    reference: Graph,
    other: Graph,
    samples: Iterable[Sample] | None,
    progress: Progress,
    seconds: float = THOROUGH,
    other_file: Path | None = None,
) -> Latency:
    """Of one call of the first subgraph. Raises RuntimeFailure if either model does not run.

    In each round each model has a turn, so a change in the machine's load affects both alike.
    `other_file` saves writing `other`, where that is a .tflite file already.
    """
    given = next((sample.inputs for sample in samples or () if sample.entry == 0), ())
    inputs = [_inputs(graph, given) for graph in (reference, other)]
    if len(reference.entries) > 2:  # Each would take the memory of all the weights.
        reference, other, other_file = reference.with_entries([0]), other.with_entries([0]), None
    with Scratch(progress) as scratch, Child(progress, threads=1) as child:
        paths = [scratch.runnable(reference), other_file or scratch.runnable(other)]

        def measure(kernels: str) -> Latency:
            child.create(_Timer, paths, inputs, kernels)
            return _latency(_rounds(child, seconds, progress), kernels)

        return on_first_that_runs(measure)


def _rounds(child: Child, seconds: float, progress: Progress) -> list[list[float]]:
    """The first is one run of each, which warms them up. At least one more follows."""

    def one_round(turn: float) -> list[float]:
        return [child.call("run", model, turn) for model in (0, 1)]

    rounds = [one_round(0.0)]
    end = time.monotonic() + seconds
    while len(rounds) == 1 or (len(rounds) <= _MOST_ROUNDS and time.monotonic() < end):
        progress.report("Timing", len(rounds) - 1, _MOST_ROUNDS)
        rounds.append(one_round(seconds / _MOST_ROUNDS / 2))
    return rounds


def _latency(rounds: list[list[float]], kernels: str) -> Latency:
    warm = rounds[1:]
    reference, other = (1e3 * statistics.median(times) for times in zip(*warm, strict=True))
    ratios = [second / first for first, second in (warm if len(warm) > 1 else rounds)]
    low, _, high = statistics.quantiles(ratios, method="inclusive")
    ratio = other / reference  # A ratio of medians can lie just outside the quartiles.
    return Latency(reference, other, (min(low, ratio), max(high, ratio)), kernels)


def _inputs(graph: Graph, given: Sequence[Array]) -> Sequence[Array]:
    """A sample's, or noise if those do not fit this model."""
    ports = [graph.tensors[id] for id in graph.subgraphs[0].inputs]
    if len(given) == len(ports) and all(map(_fits, given, ports)):
        return given
    others = [entry.index for entry in graph.entries[1:]]
    return noise_samples(graph, 1, others)[0].inputs


def _fits(value: Array, port: Tensor) -> bool:
    shape = port.free_shape
    is_typed = value.dtype.name == port.dtype or (port.is_quantized and value.dtype.kind == "f")
    is_sized = all(size in (-1, given) for size, given in zip(shape, value.shape, strict=False))
    return is_typed and is_sized and value.ndim == len(shape)


class _Timer:
    """Lives in the child process."""

    def __init__(self, paths: list[Path], inputs: list[Sequence[Array]], kernels: str) -> None:
        self._models = [LoadedModel(path, kernels, threads=1) for path in paths]
        self._inputs = inputs

    def run(self, index: int, seconds: float) -> float:
        """The fastest run of a turn, which is the one that other processes disturbed least."""
        model, times = self._models[index], list[float]()
        model.reset_state()
        model.set_inputs(self._inputs[index])
        end = time.perf_counter() + seconds
        while not times or time.perf_counter() < end:
            start = time.perf_counter()
            model.interpreter.invoke()
            times.append(time.perf_counter() - start)
        return min(times)
