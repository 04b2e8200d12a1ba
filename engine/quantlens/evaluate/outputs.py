"""The error at a model's outputs, and top-1."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from quantlens import text
from quantlens.data import Dataset, Sample
from quantlens.errors import JobError
from quantlens.evaluate.ports import MatchedPorts
from quantlens.evaluate.top1 import top1_hits
from quantlens.export.error import ErrorSum
from quantlens.graph import Array, Graph, TensorId
from quantlens.recipe import Settings
from quantlens.report import Snapshot
from quantlens.runtime import RuntimeFailure, on_first_that_runs
from quantlens.runtime.beside import Baseline, Pair, Ports, Runner
from quantlens.task import Task


@dataclass(frozen=True)
class OutputError:
    id: TensorId
    name: str
    sqnr: float | None  # In dB; None for an output that holds no real values.
    largest: float | None  # The largest error of one value.
    equal: float | None  # For other outputs, such as indices: the share that is the same.


@dataclass(frozen=True)
class Top1:
    """The share of the labelled samples that each model gets right."""

    reference: float
    other: float


@dataclass(frozen=True)
class OutputErrors:
    samples: int
    outputs: tuple[OutputError, ...]
    top1: Top1 | None
    kernels: str

    @property
    def sqnr(self) -> float | None:
        """Of the worst output."""
        return min((each.sqnr for each in self.outputs if each.sqnr is not None), default=None)

    def to_json(self) -> dict[str, Any]:
        def finite(value: object) -> object:
            return text.finite(value) if isinstance(value, float) else value

        outputs = [{k: finite(v) for k, v in vars(each).items()} for each in self.outputs]
        return vars(self) | {"outputs": outputs, "top1": self.top1 and vars(self.top1)}


class Evaluator:
    """Keeps the last reference's outputs, so that an edit costs one run. One thread at a time."""

    def __init__(self) -> None:
        self._kept: Baseline | None = None

    def outputs(self, snapshot: Snapshot, dataset: Dataset, task: Task) -> OutputErrors:
        """What the snapshot would export, against its source."""
        with Runner(snapshot.recipe.settings, task) as runner:
            return self._compare(runner, snapshot.source, snapshot.applied(task), dataset, None)

    def between(
        self, reference: Graph, other: Graph, dataset: Dataset, settings: Settings, task: Task
    ) -> OutputErrors:
        """`dataset` is bound to the reference."""
        ports = MatchedPorts(reference, other)
        ports.sample(dataset[0])  # Models that do not match are refused before any run.
        with Runner(settings, task) as runner:
            return self._compare(runner, reference, other, dataset, ports)

    def _compare(
        self, runner: Runner, reference: Graph, other: Graph, dataset: Dataset, ports: Ports | None
    ) -> OutputErrors:
        def on(kernels: str) -> OutputErrors:
            kept, tally = self._kept, _Tally(reference, dataset)
            if not (
                kept
                and kept.source is reference
                and kept.samples is dataset
                and kept.kernels == kernels
            ):
                kept = runner.baseline(reference, dataset, kernels, "Running the source")
                self._kept = kept
            for sample, pairs in runner.beside(kept, other, ports=ports, stage="Evaluating"):
                tally.add(sample, pairs)
            return tally.result(kernels)

        try:
            return on_first_that_runs(on)
        except RuntimeFailure as failure:
            raise JobError(
                f"The models cannot be compared, since one does not run on LiteRT: {failure}."
            ) from None


@dataclass
class _Sums:
    error: ErrorSum = field(default_factory=ErrorSum)
    largest: float = 0.0
    equal: int = 0
    values: int = 0
    is_real: bool = False

    def add(self, pair: Pair) -> None:
        _, expected, actual = pair
        if pair.is_real:
            self.is_real = True
            self.error.add(expected, actual)
            counted = np.isfinite(expected)
            largest = np.abs(actual[counted] - expected[counted]).max(initial=0.0)
            self.largest = max(self.largest, np.inf if np.isnan(largest) else float(largest))
        else:
            self.equal += int((expected == actual).sum())
            self.values += expected.size


class _Tally:
    def __init__(self, reference: Graph, dataset: Dataset) -> None:
        self._graph, self._samples = reference, len(dataset)
        self._sums = {
            id: _Sums() for feed in dataset.feeds for id in reference.subgraphs[feed.entry].outputs
        }
        # The last batch is filled up with samples that have been counted already.
        self._unscored = {feed.entry: feed.rows for feed in dataset.feeds}
        self._hits: list[Array] = []

    def add(self, sample: Sample, pairs: list[Pair]) -> None:
        for pair in pairs:
            self._sums[pair.id].add(pair)
        if (hits := top1_hits(sample.labels, pairs)) is not None:
            fresh = hits[: self._unscored[sample.entry]]
            self._hits.extend(fresh)
            self._unscored[sample.entry] -= len(fresh)

    def result(self, kernels: str) -> OutputErrors:
        outputs = []
        for id, sums in self._sums.items():
            sqnr, largest = (sums.error.sqnr, sums.largest) if sums.is_real else (None, None)
            equal = sums.equal / sums.values if sums.values else None
            outputs.append(OutputError(id, self._graph.tensors[id].name, sqnr, largest, equal))
        top1 = Top1(*map(float, np.mean(self._hits, axis=0))) if self._hits else None
        return OutputErrors(self._samples, tuple(outputs), top1, kernels)
