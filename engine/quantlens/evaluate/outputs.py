"""The error at a model's outputs, and top-1."""

import operator
import pickle
import weakref
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import tee
from tempfile import SpooledTemporaryFile
from typing import IO, Any

import numpy as np

from quantlens import text
from quantlens.data import Dataset, Sample
from quantlens.errors import JobError
from quantlens.evaluate.top1 import top1_hits
from quantlens.evaluate.twins import Twins
from quantlens.export.error import ErrorSum
from quantlens.graph import Array, Graph, TensorId
from quantlens.recipe import Settings
from quantlens.report import Snapshot
from quantlens.runtime import (
    Child,
    Outputs,
    RuntimeFailure,
    Scratch,
    on_first_that_runs,
    run_samples,
)
from quantlens.task import Task

_MOST_IN_MEMORY = 1 << 25  # Beyond this, the kept outputs go to a temporary file.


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
        self._key: tuple[Graph, Dataset, str] | None = None
        self._kept: IO[bytes] = SpooledTemporaryFile(_MOST_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._kept.close)

    def outputs(self, snapshot: Snapshot, dataset: Dataset, task: Task) -> OutputErrors:
        """What the snapshot would export, against its source."""
        return self.between(
            snapshot.source, snapshot.result, dataset, snapshot.recipe.settings, task
        )

    def between(
        self, reference: Graph, other: Graph, dataset: Dataset, settings: Settings, task: Task
    ) -> OutputErrors:
        """`dataset` is bound to the reference."""
        twins = Twins(reference, other)
        twins.sample(next(iter(dataset)))  # Models that do not match are refused before any run.

        def compare(kernels: str) -> OutputErrors:
            tally = _Tally(reference, dataset)
            with Scratch(task) as scratch, Child(task) as child:

                def run(graph: Graph, samples: Iterable[Sample], stage: str) -> Iterator[Outputs]:
                    path = scratch.runnable(graph)
                    results = run_samples(child, path, graph, kernels, samples, settings)
                    for done, outputs in enumerate(results, start=1):
                        task.report(stage, done, len(dataset))
                        yield outputs

                self._keep(
                    (reference, dataset, kernels), run(reference, dataset, "Running the source")
                )
                samples, given = tee(dataset)
                actual = run(other, map(twins.sample, given), "Evaluating")
                for sample, outputs in zip(samples, actual, strict=True):
                    positions = twins.output_positions(sample.entry).items()
                    ordered = {at: outputs[twin_at] for at, twin_at in positions}
                    tally.add(sample, pickle.load(self._kept), ordered)
            return tally.result(kernels)

        try:
            return on_first_that_runs(compare)
        except RuntimeFailure as failure:
            raise JobError(
                f"The models cannot be compared, since one does not run on LiteRT: {failure}."
            ) from None

    def _keep(self, key: tuple[Graph, Dataset, str], outputs: Iterator[Outputs]) -> None:
        """Leaves the kept outputs ready to be read from the start."""
        if not (self._key and all(map(operator.is_, self._key, key))):
            self._key = None  # Until they are whole: the run may be cancelled.
            self._kept.seek(0)
            self._kept.truncate()
            for each in outputs:
                pickle.dump(each, self._kept)
            self._key = key
        self._kept.seek(0)


@dataclass
class _Sums:
    error: ErrorSum = field(default_factory=ErrorSum)
    largest: float = 0.0
    equal: int = 0
    values: int = 0
    is_real: bool = False


class _Tally:
    def __init__(self, reference: Graph, dataset: Dataset) -> None:
        self._graph, self._samples = reference, len(dataset)
        self._sums: dict[TensorId, _Sums] = defaultdict(_Sums)
        # The last batch is filled up with samples that have been counted already.
        self._unscored = {feed.entry: feed.rows for feed in dataset.feeds}
        self._hits: list[Array] = []

    def add(self, sample: Sample, expected: Outputs, actual: dict[int, Array]) -> None:
        ids, scores = self._graph.subgraphs[sample.entry].outputs, []
        for at, value in actual.items():
            wanted, sums = expected[at], self._sums[ids[at]]
            if wanted.size != value.size or not wanted.size:
                continue  # Some outputs' shapes follow the values.
            value = value.reshape(wanted.shape)
            if wanted.dtype.kind == "f":
                sums.is_real = True
                sums.error.add(wanted, value)
                counted = np.isfinite(wanted)
                largest = np.abs(value[counted] - wanted[counted]).max(initial=0.0)
                sums.largest = max(
                    sums.largest, float(np.nan_to_num(largest, nan=np.inf, posinf=np.inf))
                )
                scores.append((wanted, value))
            else:
                sums.equal += int((wanted == value).sum())
                sums.values += wanted.size
        if sample.labels is not None:
            self._score(sample.entry, sample.labels, scores)

    def _score(self, entry: int, labels: Array, scores: list[tuple[Array, Array]]) -> None:
        expected, actual = (top1_hits(labels, [pair[side] for pair in scores]) for side in (0, 1))
        if expected is not None and actual is not None:
            self._hits += list(np.stack([expected, actual], axis=1))[: self._unscored[entry]]
            self._unscored[entry] = max(self._unscored[entry] - len(labels), 0)

    def result(self, kernels: str) -> OutputErrors:
        outputs = []
        for id, sums in self._sums.items():
            sqnr, largest = (sums.error.sqnr, sums.largest) if sums.is_real else (None, None)
            equal = sums.equal / sums.values if sums.values else None
            outputs.append(OutputError(id, self._graph.tensors[id].name, sqnr, largest, equal))
        top1 = Top1(*map(float, np.mean(self._hits, axis=0))) if self._hits else None
        return OutputErrors(self._samples, tuple(outputs), top1, kernels)
