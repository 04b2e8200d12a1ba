"""Running models on samples in one child process, and keeping a source's outputs."""

import pickle
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

import numpy as np

from quantlens._util.progress import Progress
from quantlens.data import Sample
from quantlens.data.storage import Spool
from quantlens.graph import Graph
from quantlens.recipe import Settings
from quantlens.runtime import Child, Scratch
from quantlens.runtime.outputs import Outputs, run_samples


class StoredOutputs:
    """A model's outputs for a run of samples. Many of them go to a temporary file."""

    def __init__(self, outputs: Iterable[Outputs], places: Sequence[int] = ()) -> None:
        """`places` has the position of each one's sample, if they come in another order."""
        self._spool, self._ends = Spool(), [0]
        for each in outputs:
            self._spool.write(pickle.dumps(each))
            self._ends.append(self._spool.size)
        self._order = np.argsort(places) if places else np.arange(len(self._ends) - 1)

    def __getitem__(self, index: int) -> Outputs:
        start, end = self._ends[self._order[index] : self._order[index] + 2]
        outputs: Outputs = pickle.loads(self._spool.read(start, end - start))
        return outputs

    def __iter__(self) -> Iterator[Outputs]:
        return (self[index] for index in range(len(self._ends) - 1))


class Runner:
    """One child process for many models. Any run may raise RuntimeFailure, and more may follow."""

    def __init__(self, progress: Progress) -> None:
        self.progress = progress
        self._child = Child(progress)
        # Windows cannot delete a file that the child has loaded, so each goes one run late.
        self._earlier_files, self._files = ExitStack(), ExitStack()

    def __enter__(self) -> Self:
        self._child.__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        with self._earlier_files, self._files:
            self._child.__exit__(*exception)

    def written(self, graph: Graph) -> Path:
        self._earlier_files.close()
        self._earlier_files = self._files.pop_all()
        return self._files.enter_context(Scratch(self.progress)).runnable(graph)

    def run(
        self, file: Path, graph: Graph, kernels: str, samples: Iterable[Sample], settings: Settings
    ) -> Iterator[Outputs]:
        """`graph` describes the inputs and outputs of `file`."""
        return run_samples(self._child, file, graph, kernels, samples, settings)
