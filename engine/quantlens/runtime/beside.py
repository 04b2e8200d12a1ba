"""Running a candidate beside its source, and pairing their outputs."""

import pickle
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from itertools import pairwise, tee
from pathlib import Path
from typing import NamedTuple, Protocol, Self

from quantlens.data import Sample, Samples
from quantlens.data.storage import Spool
from quantlens.graph import Array, Graph, TensorId
from quantlens.recipe import Settings
from quantlens.runtime.child import Child
from quantlens.runtime.outputs import Outputs, run_samples
from quantlens.runtime.scratch import Scratch
from quantlens.task import Task


class Pair(NamedTuple):
    """One output of the source and of the candidate, in one shape."""

    id: TensorId
    expected: Array
    actual: Array

    @property
    def is_real(self) -> bool:
        """Indices are not nearer for being close."""
        return self.expected.dtype.kind == "f"


Paired = tuple[Sample, list[Pair]]


class Ports(Protocol):
    """How to reach a candidate whose inputs and outputs are not laid out as its source's."""

    def sample(self, sample: Sample) -> Sample: ...

    def output_positions(self, entry: int) -> Mapping[int, int]: ...


class Baseline:
    """A source's outputs. They may outlive their runner, and many go to a temporary file."""

    def __init__(
        self, source: Graph, samples: Samples, kernels: str, outputs: Iterable[Outputs]
    ) -> None:
        self.source, self.samples, self.kernels = source, samples, kernels
        self._spool, self._ends = Spool(), [0]
        for each in outputs:
            self._spool.write(pickle.dumps(each))
            self._ends.append(self._spool.size)

    def outputs(self) -> Iterator[Outputs]:
        for start, end in pairwise(self._ends):
            yield pickle.loads(self._spool.read(start, end - start))

    def with_itself(self) -> Iterator[Paired]:
        """To see what a comparison would have to go on."""
        return self.paired(self.outputs(), self.samples)

    def paired(
        self, outputs: Iterable[Outputs], samples: Iterable[Sample], ports: Ports | None = None
    ) -> Iterator[Paired]:
        """Each sample with its outputs, but for those that are empty or differ in size."""
        for sample, expected, actual in zip(samples, self.outputs(), outputs, strict=True):
            ids = self.source.subgraphs[sample.entry].outputs
            same = {at: at for at in range(len(expected))}
            positions = ports.output_positions(sample.entry) if ports else same
            pairs = [
                Pair(ids[at], expected[at], actual[twin].reshape(expected[at].shape))
                for at, twin in positions.items()
                if expected[at].size == actual[twin].size > 0  # Some shapes follow the values.
            ]
            yield sample, pairs


class Runner:
    """One child process for many models. Any run may raise RuntimeFailure, and others may follow.

    A run that is given a `stage` reports its progress under that name.
    """

    def __init__(self, settings: Settings, task: Task) -> None:
        self._settings, self._task = settings, task
        self._child = Child(task)
        # Windows cannot delete a file that the child has loaded, so each goes one run late.
        self._earlier_files, self._files = ExitStack(), ExitStack()

    def __enter__(self) -> Self:
        self._child.__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        with self._earlier_files, self._files:
            self._child.__exit__(*exception)

    def baseline(self, source: Graph, samples: Samples, kernels: str, stage: str = "") -> Baseline:
        outputs = run_samples(
            self._child, self._written(source), source, kernels, samples, self._settings
        )
        return Baseline(source, samples, kernels, self._counted(outputs, len(samples), stage))

    def beside(
        self,
        baseline: Baseline,
        candidate: Graph,
        *,
        file: Path | None = None,
        ports: Ports | None = None,
        stage: str = "",
    ) -> Iterator[Paired]:
        """`file` holds the candidate, if it has been written as a .tflite already."""
        samples, fed = tee(baseline.samples)
        outputs = run_samples(
            self._child,
            file or self._written(candidate),
            candidate if ports else baseline.source,
            baseline.kernels,
            map(ports.sample, fed) if ports else fed,
            self._settings,
        )
        counted = self._counted(outputs, len(baseline.samples), stage)
        return baseline.paired(counted, samples, ports)

    def _written(self, graph: Graph) -> Path:
        self._earlier_files.close()
        self._earlier_files = self._files.pop_all()
        return self._files.enter_context(Scratch(self._task)).runnable(graph)

    def _counted(self, outputs: Iterable[Outputs], total: int, stage: str) -> Iterator[Outputs]:
        for done, each in enumerate(outputs, start=1):
            if stage:
                self._task.report(stage, done, total)
            yield each
